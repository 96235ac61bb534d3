#include "backends/learned.h"

#include <cstring>
#include <numeric>
#include <utility>

namespace pymcts {
namespace {

Spec imagined(Spec spec) {
  spec.num_players = 1;
  spec.zero_sum = false;
  spec.step_rewards = true;
  return spec;
}

size_t handle_offset(const Game& real) { return (real.traits.state_size + 7) / 8 * 8; }

Backend::Input input_of(const Game& game) {
  const size_t numbers = sizeof(LearnedBackend::Header) / sizeof(int32_t) + game.observation_size;
  return {{static_cast<int>(numbers)}, "i", sizeof(int32_t)};
}

}  // namespace

LearnedGame::LearnedGame(std::shared_ptr<const Game> real)
    : Game(imagined(real->spec), {},
           {.state_size = handle_offset(*real) + sizeof(uint32_t),
            .native = real->traits.native,
            .is_learned = true}),
      real_(std::move(real)) {}

uint32_t LearnedGame::handle(const void* state) const {
  uint32_t handle = 0;
  std::memcpy(&handle, static_cast<const std::byte*>(state) + handle_offset(*real_), sizeof handle);
  return handle;
}

void LearnedGame::imagine(uint32_t handle, void* out) const {
  release(out);
  std::memset(out, 0, traits.state_size);
  std::memcpy(static_cast<std::byte*>(out) + handle_offset(*real_), &handle, sizeof handle);
}

void LearnedGame::next_state(const void* state, int action, void* out) const {
  imagine(0, out);
  real_->next_state(state, action, out);
}

int LearnedGame::raw_arrive(const void* /*state*/, float* rewards) const {
  rewards[0] = 0;
  return 0;
}

int LearnedGame::raw_legal_actions(const void* state, Action* out) const {
  if (handle(state) == 0) return real_->legal_actions(state, out);
  std::iota(out, out + spec.num_actions, Action{0});
  return spec.num_actions;
}

LearnedBackend::LearnedBackend(const Game& game, size_t max_depth)
    : Backend(
          {.mode = Mode::kBatchesInCaller, .input = input_of(game), .values_per_row = kColumns}),
      game_(dynamic_cast<const LearnedGame&>(game)),
      max_depth_(max_depth) {}

void LearnedBackend::prepare(const Search& search, Request& request, std::byte* input) const {
  Leaf& leaf = request.leaf;
  Header header{request.slot, static_cast<int32_t>(leaf.number), 0, -1};
  if (leaf.path.empty()) {
    leaf.state.assign(search.root_state());
    auto* observation = reinterpret_cast<float*>(input + sizeof header);
    if (game_.observation_size > 0) game_.observe(leaf.state.get(), observation);
  } else {
    header.parent = static_cast<int32_t>(game_.handle(search.parent_state(leaf)));
    header.action = search.last_action(leaf);
    game_.imagine(leaf.number, leaf.state.get());
  }
  std::memcpy(input, &header, sizeof header);
  leaf.player = 0;
  leaf.is_last = leaf.path.size() >= max_depth_;
  search.list_moves(leaf);
}

void LearnedBackend::read(const Reply& reply, int row, Request& request) const {
  const auto values = std::get<std::span<const float>>(reply.values);
  const auto columns = values.subspan(static_cast<size_t>(row) * kColumns);
  request.leaf.payoff[0] = columns[kReward];
  request.leaf.discount = columns[kDiscount];
  request.read(reply, row);
}

}  // namespace pymcts
