#include "backends/native/layer.h"

namespace pymcts::native {
namespace {

using Kind = Layer::Kind;

// Weights that outgrow the second-level cache are fetched less often with more tiles at a time.
constexpr int kLargeGroup = 48;
constexpr size_t kManyWeights = 64 * 64;  // at one point

// -1 outside the board.
int cell_at(const Shape& board, int y, int x) {
  return y < 0 || y >= board.height || x < 0 || x >= board.width ? -1 : y * board.width + x;
}

// Along each axis, the size of tile that covers the output with the fewest points.
Tiling tile(const Shape& from, const Shape& to) {
  const auto best = [](int cells) {
    return divide_up(cells, 3) * 5 < divide_up(cells, 4) * 6 ? 3 : 4;
  };
  const bool is_large = static_cast<size_t>(from.stride()) * to.stride() >= kManyWeights;
  Tiling tiling{best(to.height), best(to.width), 0, is_large ? kLargeGroup : kGroup, {}, {}};
  const int above = (to.height - from.height) / 2 + 1, beside = (to.width - from.width) / 2 + 1;
  for (int top = 0; top < to.height; top += tiling.height) {
    for (int left = 0; left < to.width; left += tiling.width, ++tiling.per_board) {
      for (int y = top; y < top + tiling.height + 2; ++y) {
        for (int x = left; x < left + tiling.width + 2; ++x) {
          tiling.windows.push_back(cell_at(from, y - above, x - beside));
          tiling.tiles.push_back(cell_at(to, y, x));
        }
      }
    }
  }
  return tiling;
}

// In the order of the output's memory, a term at a time, so that no step waits for the one before.
void link(Layer& layer) {
  const Shape &from = layer.from, &other = layer.second, &to = layer.to;
  const size_t terms = layer.sources.size() / to.count();
  for (size_t term = 0; term < terms; ++term) {
    for (int cell = 0; cell < to.cells(); ++cell) {
      for (int index = cell; index < to.count(); index += to.cells()) {
        if (const int source = layer.sources[index * terms + term]; source >= from.count()) {
          layer.other_links.push_back({other.place(source - from.count()), to.place(index)});
        } else if (source >= 0) {
          layer.links.push_back({from.place(source), to.place(index)});
        }
      }
    }
  }
}

}  // namespace

Layer make_layer(const LayerSpec& spec, const std::vector<Shape>& shapes) {
  Layer layer;
  static_cast<LayerSpec&>(layer) = spec;
  layer.from = shapes.at(spec.input);
  if (spec.other >= 0) layer.second = shapes.at(spec.other);
  link(layer);
  if (spec.kind == Kind::kConvolution) layer.tiling = tile(layer.from, layer.to);
  return layer;
}

}  // namespace pymcts::native
