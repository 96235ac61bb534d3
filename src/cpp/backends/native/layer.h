// One layer of a native net, and the vector code that runs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

namespace pymcts::native {

// Channels are padded with zeros to a multiple of this, the most floats in any processor's vector.
inline constexpr int kPadding = 16;

// How many tiles a convolution usually takes at a time: one block of the matrix product, so that a
// small net's transformed tiles stay near the core.
inline constexpr int kGroup = 12;

constexpr int divide_up(int number, int divisor) { return (number + divisor - 1) / divisor; }
constexpr int padded(int channels) { return divide_up(channels, kPadding) * kPadding; }

template <class T>
struct AlignedAllocator {
  using value_type = T;
  static constexpr std::align_val_t kAlignment{kPadding * sizeof(float)};

  AlignedAllocator() = default;
  template <class Other>
  explicit AlignedAllocator(const AlignedAllocator<Other>& /*other*/) {}
  T* allocate(size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), kAlignment));
  }
  void deallocate(T* memory, size_t /*count*/) { ::operator delete(memory, kAlignment); }
  bool operator==(const AlignedAllocator&) const = default;
};
using Floats = std::vector<float, AlignedAllocator<float>>;

// What a layer holds for one row of a batch: [cells, channels]. A flat tensor has one cell.
struct Shape {
  int cells = 1;
  int channels = 0;
  int stride = 0;  // from one cell to the next: the channels and their padding

  size_t size() const { return static_cast<size_t>(cells) * stride; }
};

// Tensor 0 is the observation, and tensor i + 1 is the output of layer i.
struct LayerSpec {
  enum class Kind : uint8_t {
    kPatches,      // for each cell of the observation, the `size` x `size` square of every plane
    kLinear,       // `size` outputs for each cell
    kConvolution,  // likewise, from the 3 x 3 cells around it
    kFlatten,      // in torch's order, a channel at a time
    kColumns,      // the sums of each column's cells, flattened
    kMean,         // of each channel, over the board
    kMaximum,      // likewise
    kSquash,       // scale * tanh(x) + shift
  };

  Kind kind = Kind::kLinear;
  int input = 0;  // a tensor
  int size = 0;
  int skip = -1;      // linear and convolution: a tensor to add, or -1
  bool relu = false;  // likewise: applied last
  float scale = 1;
  float shift = 0;

  bool has_weights() const { return kind == Kind::kLinear || kind == Kind::kConvolution; }
  bool operator==(const LayerSpec&) const = default;
};

// How a board is cut up for Winograd's convolution (Lavin and Gray, 2016). A tile's outputs need a
// window that is one cell larger all round. Transformed, that window has as many *points* as cells,
// and the convolution is one matrix product at each point: for a 4 x 4 tile, 36 in place of 144.
struct Tiling {
  int height = 0;  // of a tile: 3 or 4
  int width = 0;
  int per_board = 0;
  int group = 0;             // how many tiles are transformed, and then multiplied, together
  std::vector<int> windows;  // [tile, point]: a cell, or -1 outside the board

  int points() const { return (height + 2) * (width + 2); }
};

struct Layer : LayerSpec {
  struct Link {
    int from;
    int to;
  };

  Shape from;
  Shape to;
  // Which input goes to which output, for the layers that work a number at a time.
  std::vector<Link> links;
  Tiling tiling;
  // One matrix, or one for each point of a convolution.
  Floats weights;     // [from.stride, to.stride]
  Floats transposed;  // [to.stride, from.stride], for the backward pass
  Floats bias;        // [to.stride]
};

struct Board {
  int height;
  int width;
};

// A layer that reads a tensor of the shape `from`, as yet without weights.
Layer make_layer(const LayerSpec& spec, const Shape& from, Board board);

// The tensors that a layer reads and writes, each with `rows` rows. `skip` may be null.
struct Tensors {
  int rows;
  float* input;
  float* skip;
  float* output;
};

// c = a x b. `columns` is a multiple of kPadding.
struct Product {
  const float* a;  // [rows, depth], with these strides
  ptrdiff_t a_row;
  ptrdiff_t a_step;
  const float* b;  // [depth, columns]
  float* c;        // [rows, columns]
  int rows;
  int depth;
  int columns;
  bool accumulate = false;  // c += a x b
};

// kernels.cpp, as compiled for one instruction set. A convolution needs `scratch`: room for two
// groups of transformed tiles.
struct Kernels {
  void (*multiply)(const Product& product);
  void (*forward)(const Layer& layer, const Tensors& values, float* scratch);
  // Adds to the gradients of the input (unless that is null), the skip, the weights and the bias.
  // That of a linear layer's weights is laid out as `weights`, and a convolution's as `transposed`.
  void (*backward)(const Layer& layer, const Tensors& values, const Tensors& gradients,
                   float* weights, float* bias, float* scratch);
};

}  // namespace pymcts::native
