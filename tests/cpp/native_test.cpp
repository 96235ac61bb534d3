// The native net under the sanitizers. tests/nn/test_native.py compares its numbers with torch's.
#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "backends/native/backend.h"
#include "fakes.h"

namespace pymcts {
namespace {

using native::LayerSpec;
using enum LayerSpec::Kind;
using Numbers = std::vector<float>;

constexpr int kPlanes = 2, kChannels = 5;

Numbers noise(size_t count, Random& random) {
  Numbers numbers(count);
  for (float& number : numbers) number = static_cast<float>(random.uniform() - 0.5) / 2;
  return numbers;
}

std::vector<int> first_numbers(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// Every kind of layer, and every function. It has a logit for each column.
std::shared_ptr<native::Net> small_net(const std::string& instructions, int height, int width) {
  const int cells = height * width;
  const native::Shape board{kChannels, height, width}, flat{kChannels};
  std::vector<LayerSpec> layers{
      {kGather, 0, {kPlanes, height, width}, -1, false, first_numbers(kPlanes * cells)},
      {kLinear, 1, board, -1, true},
      {kConvolution, 2, board, 2, true},
      {kAffine, 3, board},
      {kMean, 4, flat},
      {kProduct, 4, board, 5},
      {kMaximum, 6, flat},
      {kSum, 6, board, 7, true},
      {kLargest, 8, {width}, -1, false, first_numbers(cells)},
      {kLogSoftmax, 9, {width}},
      {kGather, 5, flat, 7, false, first_numbers(2 * kChannels)},
      {kLinear, 11, {1}}};
  for (int function = 0; function <= static_cast<int>(native::Function::kExp); ++function) {
    const int input = static_cast<int>(layers.size());
    layers.push_back(
        {kMap, input, {1}, -1, false, {}, static_cast<native::Function>(function), -2, 2, 0.5});
  }
  Random random(1);
  std::vector<Numbers> parameters;
  for (const int size : {kPlanes * kChannels, kChannels, 9 * kChannels * kChannels, kChannels,
                         kChannels * cells, kChannels * cells, kChannels, 1}) {
    parameters.push_back(noise(size, random));
  }
  const auto net = std::make_shared<native::Net>(instructions, true);
  net->load({kPlanes * cells, layers, 10, static_cast<int>(layers.size())},
            std::vector<std::span<const float>>(parameters.begin(), parameters.end()));
  return net;
}

TEST(every_instruction_set_gives_the_same_outputs_and_gradients) {
  constexpr size_t kRows = 7;
  for (const auto& [height, width] : {std::pair(1, 1), {3, 8}, {6, 7}, {8, 9}, {11, 4}}) {
    Random random(2);
    const Numbers observations = noise(kRows * kPlanes * height * width, random);
    Numbers first;
    for (const std::string& instructions : native::instruction_sets()) {
      const auto net = small_net(instructions, height, width);
      Numbers logits(kRows * width), values(kRows), all(251 + 2 * kChannels * height * width);
      native::Tape tape;
      net->forward(observations, {kRows, logits, values}, tape);
      net->backward(tape, {kRows, logits, values}, all);
      all.insert(all.end(), logits.begin(), logits.end());
      if (first.empty()) first = all;
      expect(std::ranges::equal(
          all, first, [](float a, float b) { return std::abs(a - b) < 1e-3 * (1 + std::abs(b)); }));
    }
  }
}

TEST(a_batch_that_does_not_fit_the_net_is_refused) {
  const auto net = small_net("portable", 6, 7);
  Numbers observation(kPlanes * 6 * 7), logits(8), value(1);
  expect(!error_of<std::invalid_argument>([&] {
            net->evaluate(observation, {1, logits, value});
          }).empty());
}

TEST(the_native_backend_plays_alike_on_any_number_of_threads) {
  const GamePointer game = builtin("connect4");
  const auto backend = std::make_shared<NativeNetBackend>(
      *game, true, small_net(native::instruction_sets()[0], 6, 7));
  expect(play(game, backend, Puct(), {.batch_size = 8, .threads = 3}) ==
         play(game, backend, Puct(), {.batch_size = 8}));
}

}  // namespace
}  // namespace pymcts
