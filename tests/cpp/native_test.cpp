// The native net under the sanitizers. tests/nn/test_native.py compares its numbers with torch's.
#include <algorithm>
#include <cmath>
#include <memory>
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

// Every kind of layer. The logits are one for each column, and then one for each cell.
std::shared_ptr<native::Net> small_net(const std::string& instructions, int height, int width,
                                       std::vector<int> logits = {5, 6}) {
  const std::vector<LayerSpec> layers{{kPatches, 0, 3},
                                      {kLinear, 1, kChannels, -1, true},
                                      {kConvolution, 2, kChannels, 2, true},
                                      {kLinear, 3, 1},
                                      {kColumns, 4},
                                      {kFlatten, 4},
                                      {kMean, 3},
                                      {kMaximum, 3},
                                      {kLinear, 7, 1},
                                      {kLinear, 8, 1, 9},
                                      {kSquash, 10}};
  Random random(1);
  std::vector<Numbers> parameters;
  for (const int size : {9 * kPlanes * kChannels, kChannels, 9 * kChannels * kChannels, kChannels,
                         kChannels, 1, kChannels, 1, kChannels, 1}) {
    parameters.push_back(noise(size, random));
  }
  const auto net = std::make_shared<native::Net>(instructions, true);
  net->load({{kPlanes, height, width}, layers, std::move(logits), 11},
            std::vector<std::span<const float>>(parameters.begin(), parameters.end()));
  return net;
}

TEST(every_instruction_set_gives_the_same_outputs_and_gradients) {
  constexpr size_t kRows = 7, kParameters = 343;
  for (const auto& [height, width] : {std::pair(1, 1), {3, 8}, {6, 7}, {8, 9}, {11, 4}}) {
    Random random(2);
    const Numbers observations = noise(kRows * kPlanes * height * width, random);
    Numbers first;
    for (const std::string& instructions : native::instruction_sets()) {
      const auto net = small_net(instructions, height, width);
      Numbers logits(kRows * (width + height * width)), values(kRows), all(kParameters);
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
  Numbers observation(kPlanes * 6 * 7), logits(7), value(1);
  expect(!error_of<std::invalid_argument>([&] {
            net->evaluate(observation, {1, logits, value});
          }).empty());
}

TEST(the_native_backend_plays_alike_on_any_number_of_threads) {
  const GamePointer game = builtin("connect4");
  const auto backend = std::make_shared<NativeNetBackend>(
      *game, true, small_net(native::instruction_sets()[0], 6, 7, {5}));
  expect(play(game, backend, Puct(), {.batch_size = 8, .threads = 3}) ==
         play(game, backend, Puct(), {.batch_size = 8}));
}

}  // namespace
}  // namespace pymcts
