#include "backends/observation.h"

#include <algorithm>
#include <array>
#include <utility>

#include "pymcts/hash.h"
#include "search/kernels.h"

namespace pymcts {
namespace {

constexpr size_t kMostBits = 1 << 14;  // that wait on the stack

// Turns the observation into its canonical form, and sorts the moves by their columns in that form.
void canonicalise(const Game& game, Request& request, float* observation) {
  thread_local std::vector<float> scratch;  // One for each request would not stay in the cache.
  std::vector<float>& original = scratch;
  const auto value = [&](int index) { return observation[index]; };
  const Symmetry& form = *std::ranges::max_element(game.symmetries, [&](auto& a, auto& b) {
    return std::ranges::lexicographical_compare(a.observation, b.observation, {}, value, value);
  });
  if (&form != game.symmetries.data()) {  // which is the identity
    original.assign(observation, observation + game.observation_size);
    std::ranges::transform(form.observation, observation, [&](int at) { return original[at]; });
  }

  Leaf& leaf = request.leaf;
  std::vector<float>& is_legal = original;
  is_legal.assign(game.spec.num_actions, 0);
  for (int move = 0; move < leaf.num_moves; ++move) is_legal[leaf.actions[move]] = 1;
  // Without a branch on legality, which no processor could predict.
  request.columns.resize(leaf.num_moves);
  int moves = 0;
  for (int column = 0; column < game.spec.num_actions && moves < leaf.num_moves; ++column) {
    const int action = form.actions[column];
    leaf.actions[moves] = static_cast<Action>(action);
    request.columns[moves] = static_cast<Action>(column);
    moves += static_cast<int>(is_legal[action]);
  }
  request.columns.resize(leaf.num_moves = moves);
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
  request.leaf.is_observed = true;
  const Game& game = search.game();
  if (game.traits.has_bits && !canonical_ && game.observation_size <= kMostBits) {
    return observe_bits(game, request, input);
  }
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

void ObservationBackend::observe_bits(const Game& game, Request& request, std::byte* input) const {
  std::array<uint64_t, kMostBits / 64> words;  // NOLINT(*-member-init): the game writes its own
  const size_t size = game.observation_size;
  game.observe_bits(request.leaf.state.get(), words.data());
  request.input_hash = hash_bytes(std::as_bytes(std::span(words).first((size + 63) / 64)));
  if (numbers_ == Numbers::kFloats)
    return spread_bits(words.data(), size, reinterpret_cast<float*>(input));
  spread_bits(words.data(), size, reinterpret_cast<uint8_t*>(input));
}

void ObservationBackend::observe(const Game& game, Request& request, float* observation) const {
  if (game.observation_size > 0) game.observe(request.leaf.state.get(), observation);
  if (canonical_) canonicalise(game, request, observation);
}

}  // namespace pymcts
