#include "backends/native/layer.h"

namespace pymcts::native {
namespace {

using Kind = Layer::Kind;

// Weights that outgrow the second-level cache are fetched less often with more tiles at a time.
constexpr int kLargeGroup = 48;
constexpr size_t kManyWeights = 64 * 64;  // at one point

Shape shape(int cells, int channels) { return {cells, channels, padded(channels)}; }

// -1 outside the board.
int cell_at(Board board, int y, int x) {
  return y < 0 || y >= board.height || x < 0 || x >= board.width ? -1 : y * board.width + x;
}

// Along each axis, the size of tile that covers the board with the fewest points.
Tiling tile(Board board, int group) {
  const auto best = [](int cells) {
    return divide_up(cells, 3) * 5 < divide_up(cells, 4) * 6 ? 3 : 4;
  };
  Tiling tiling{best(board.height), best(board.width), 0, group, {}};
  for (int top = 0; top < board.height; top += tiling.height) {
    for (int left = 0; left < board.width; left += tiling.width, ++tiling.per_board) {
      for (int y = top - 1; y <= top + tiling.height; ++y) {
        for (int x = left - 1; x <= left + tiling.width; ++x) {
          tiling.windows.push_back(cell_at(board, y, x));
        }
      }
    }
  }
  return tiling;
}

void link_patches(Layer& layer, Board board) {
  const int cells = board.height * board.width, size = layer.size;
  layer.to = shape(cells, layer.from.channels / cells * size * size);
  for (int cell = 0; cell < cells; ++cell) {
    const int top = cell / board.width - size / 2, left = cell % board.width - size / 2;
    for (int channel = 0; channel < layer.to.channels; ++channel) {
      const int plane = channel / (size * size);
      const int source = cell_at(board, top + channel / size % size, left + channel % size);
      if (source < 0) continue;
      layer.links.push_back({plane * cells + source, cell * layer.to.stride + channel});
    }
  }
}

// Each channel becomes `places` outputs. Cells beyond those wrap round.
void link_flat(Layer& layer, int places) {
  const Shape& from = layer.from;
  layer.to = shape(1, from.channels * places);
  for (int cell = 0; cell < from.cells; ++cell) {
    for (int channel = 0; channel < from.channels; ++channel) {
      layer.links.push_back({cell * from.stride + channel, channel * places + cell % places});
    }
  }
}

}  // namespace

Layer make_layer(const LayerSpec& spec, const Shape& from, Board board) {
  Layer layer;
  static_cast<LayerSpec&>(layer) = spec;
  layer.from = from;
  switch (spec.kind) {
    case Kind::kPatches:
      link_patches(layer, board);
      break;
    case Kind::kLinear:
    case Kind::kConvolution:
      layer.to = shape(from.cells, spec.size);
      break;
    case Kind::kFlatten:
    case Kind::kSquash:
      link_flat(layer, from.cells);
      break;
    case Kind::kColumns:
      link_flat(layer, board.width);
      break;
    case Kind::kMean:
    case Kind::kMaximum:
      layer.to = shape(1, from.channels);
      break;
  }
  if (spec.kind == Kind::kConvolution) {
    const bool is_large = static_cast<size_t>(from.stride) * layer.to.stride >= kManyWeights;
    layer.tiling = tile(board, is_large ? kLargeGroup : kGroup);
  }
  return layer;
}

}  // namespace pymcts::native
