// One layer of a native net, and the vector code that runs it.
#pragma once

#include <algorithm>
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

// What a tensor holds for one row of a batch, laid out as [cells, channels]. A flat tensor has one
// cell.
struct Shape {
  int channels = 0;
  int height = 1;
  int width = 1;

  int cells() const { return height * width; }
  // From one cell to the next: the channels and their padding.
  int stride() const { return padded(channels); }
  size_t size() const { return static_cast<size_t>(cells()) * stride(); }
  // How many numbers it has, without the padding.
  int count() const { return cells() * channels; }
  // Where a number lies, given its index in torch's order, which is a channel at a time.
  int place(int index) const { return index % cells() * stride() + index / cells(); }
  bool operator==(const Shape&) const = default;
};

enum class Function : uint8_t {
  kIdentity,
  kClamp,  // between `low` and `high`
  kLeakyRelu,
  kElu,
  kTanh,
  kSigmoid,
  kSilu,
  kGelu,
  kGeluByTanh,
  kMish,
  kExp,
};

// Tensor 0 is the observation, which is flat, and tensor i + 1 is the output of layer i.
struct LayerSpec {
  enum class Kind : uint8_t {
    // These three have weights and a bias.
    kLinear,       // of each cell's channels
    kConvolution,  // 3 x 3, with as much zero padding as gives the output's size
    kAffine,       // a weight and a bias for each number
    // With a flat `other`, these two give every cell of a channel the same number of it.
    kSum,
    kProduct,
    kGather,      // each output is the sum of its `sources`
    kLargest,     // likewise, the largest
    kMean,        // of each channel, over the board
    kMaximum,     // likewise
    kMap,         // scale * function(x) + shift
    kLogSoftmax,  // of a flat tensor
  };

  Kind kind = Kind::kLinear;
  int input = 0;  // a tensor
  Shape to;
  int other = -1;     // a second tensor, or -1. A layer with weights adds it, as a skip.
  bool relu = false;  // applied last, in a layer with weights or a sum
  // [output, term]: an index into the input followed by `other`, or -1 for none. All are in torch's
  // order. `kLargest` has no `other`.
  std::vector<int> sources = {};  // NOLINT(readability-redundant-member-init)
  Function function = Function::kIdentity;
  float low = 0;  // In a leaky ReLU and an ELU, the factor for negative numbers.
  float high = 0;
  float scale = 1;
  float shift = 0;

  bool has_weights() const { return kind <= Kind::kAffine; }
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
  std::vector<int> windows;  // [tile, point]: a cell of the input, or -1 outside its board
  std::vector<int> tiles;    // likewise for the output, counted from the window's first point

  int points() const { return (height + 2) * (width + 2); }
};

struct Layer : LayerSpec {
  struct Link {
    int from;
    int to;
  };

  Shape from;
  Shape second;  // of `other`
  // The `sources`, as places in the input and in `other`.
  std::vector<Link> links;
  std::vector<Link> other_links;
  Tiling tiling;
  // One matrix, or one for each point of a convolution, each in panels. An affine layer's weights
  // and bias are laid out as its output.
  Floats weights;     // [from.stride, to.stride]
  Floats transposed;  // [to.stride, from.stride], for the backward pass
  Floats bias;        // [to.stride]
};

// A layer as yet without weights. `shapes` are those of the tensors before it.
Layer make_layer(const LayerSpec& spec, const std::vector<Shape>& shapes);

// The tensors that a layer reads and writes, each with `rows` rows. `other` may be null.
struct Tensors {
  int rows;
  float* input;
  float* other;
  float* output;
};

// A matrix of weights is stored a panel of this many columns at a time, so that a product reads it
// in order. The last panel may be half as wide.
inline constexpr int kPanel = 2 * kPadding;

constexpr size_t in_panels(size_t row, size_t column, size_t rows, size_t columns) {
  const size_t first = column / kPanel * kPanel, width = std::min<size_t>(kPanel, columns - first);
  return first * rows + row * width + (column - first);
}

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
  int panel_rows = 0;  // if `b` is in panels, its number of rows, which `depth` may fall short of
};

// kernels.cpp, as compiled for one instruction set. A convolution needs `scratch`: room for two
// groups of transformed tiles.
struct Kernels {
  void (*multiply)(const Product& product);
  void (*forward)(const Layer& layer, const Tensors& values, float* scratch);
  // Adds to the gradients of the input, `other`, the weights and the bias. A linear layer's input
  // may have none. Those of the weights are not in panels: a linear layer's are [input, output],
  // and a convolution's [point, output, input].
  void (*backward)(const Layer& layer, const Tensors& values, const Tensors& gradients,
                   float* weights, float* bias, float* scratch);
};

}  // namespace pymcts::native
