// The packed form of observations and of whole games.
#include "engine/samples.h"

#include <algorithm>
#include <vector>

#include "backends/uniform.h"
#include "fakes.h"

namespace pymcts {
namespace {

bool unpacks_to(const PackedRows& packed, const std::vector<float>& table) {
  std::vector<float> found(packed.rows * packed.widths.size());
  packed.unpack(found.data());
  return std::ranges::equal(std::as_bytes(std::span(found)), std::as_bytes(std::span(table)));
}

TEST(each_column_takes_the_fewest_bits_that_keep_it_exact) {
  const std::vector<float> table{0, 255, 256, -0.F, 1, 0.5, -1, /**/ 1, 0, 0, 0, 1, 1, 1};
  const PackedRows packed = PackedRows::of(table, std::vector<uint8_t>(7, 1));
  expect(packed.widths == std::vector<uint8_t>{1, 8, 32, 32, 1, 32, 32});
  expect(packed.bits == std::vector<uint8_t>{0b10, 0b11});
  expect(unpacks_to(packed, table));
}

TEST(narrower_rows_are_widened_as_they_are_appended) {
  PackedRows packed = PackedRows::of(std::vector<float>{7, 0.5, 1}, {1, 1, 1});
  packed.append(PackedRows::of(std::vector<float>{1, 0, 0, 0, 1, 1}, {1, 1, 1}));
  expect(unpacks_to(packed, {7, 0.5, 1, 1, 0, 0, 0, 1, 1}));
}

TEST(the_samples_of_some_games_are_theirs_in_order) {
  const GamePointer game = builtin("connect4");
  PlaySettings settings;
  settings.search.simulations = 4;
  const auto tasks = new_episodes(game, settings, 5);
  Caller(game, std::make_shared<UniformBackend>(*game), {}, {tasks.begin(), tasks.end()}).run();

  const Samples samples(tasks);
  expect(samples.size == samples.plies && samples.observations.rows == samples.size);
  expect(samples.most_moves == 7 && samples.moves.size() == 7 * samples.size);
  size_t row = 0;
  for (const auto& task : tasks) {
    for (const int action : task->episode.actions) {
      expect(samples.steps[4 * row] == static_cast<float>(action));
      expect(std::ranges::count(std::span(samples.moves).subspan(7 * row++, 7), action) == 1);
    }
    expect(samples.gaps[row - 1] == 0 && samples.moves_left[row - 1] == 1);
  }
}

}  // namespace
}  // namespace pymcts
