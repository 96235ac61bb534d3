#include "backends/observation.h"

#include <algorithm>
#include <utility>

#include "search/kernels.h"

namespace pymcts {
namespace {

// Turns the observation into its canonical form, and sorts the moves by their columns in that form.
void canonicalise(const Game& game, Request& request, float* observation) {
  std::vector<float>& original = request.scratch;
  original.assign(observation, observation + game.observation_size);
  const auto value = [&](int index) { return original[index]; };
  const Symmetry& form = *std::ranges::max_element(game.symmetries, [&](auto& a, auto& b) {
    return std::ranges::lexicographical_compare(a.observation, b.observation, {}, value, value);
  });
  std::ranges::transform(form.observation, observation, value);

  Leaf& leaf = request.leaf;
  std::vector<float>& is_legal = request.scratch;
  is_legal.assign(game.spec.num_actions, 0);
  for (int move = 0; move < leaf.num_moves; ++move) is_legal[leaf.actions[move]] = 1;
  request.columns.clear();
  for (int column = 0; column < game.spec.num_actions; ++column) {
    const int action = form.actions[column];
    if (is_legal[action] == 0) continue;
    leaf.actions[request.columns.size()] = static_cast<Action>(action);
    request.columns.push_back(static_cast<Action>(column));
  }
  leaf.num_moves = static_cast<int>(request.columns.size());
}

Backend::Input input_of(const Game& game, ObservationBackend::Numbers numbers) {
  if (numbers == ObservationBackend::Numbers::kFloats) return {game.spec.observation_shape};
  return {game.spec.observation_shape, "B", 1};
}

}  // namespace

ObservationBackend::ObservationBackend(const Game& game, bool canonical, Numbers numbers, Mode mode,
                                       int rows_per_call)
    : Backend({.mode = mode,
               .input = input_of(game, numbers),
               .values_per_row = game.value_size,
               .rows_per_call = rows_per_call,
               .cacheable = true}),
      canonical_(canonical),
      numbers_(numbers) {}

void ObservationBackend::prepare(const Search& search, Request& request, std::byte* input) const {
  Backend::prepare(search, request, input);
  if (request.leaf.kind != Leaf::Kind::kOpen) return;
  const Game& game = search.game();
  if (numbers_ == Numbers::kFloats) return observe(game, request, reinterpret_cast<float*>(input));

  // The floats pass through one buffer for each thread, which stays in its cache. It is borrowed,
  // because a game's `observe` may itself search.
  thread_local std::vector<float> spare;
  std::vector<float> floats = std::move(spare);
  floats.resize(game.observation_size);
  observe(game, request, floats.data());
  request.floats.clear();
  if (!narrow_to_bytes(floats, reinterpret_cast<uint8_t*>(input))) request.floats.swap(floats);
  spare = std::move(floats);
}

void ObservationBackend::observe(const Game& game, Request& request, float* observation) const {
  if (game.observation_size > 0) game.observe(request.leaf.state.get(), observation);
  if (canonical_) canonicalise(game, request, observation);
}

}  // namespace pymcts
