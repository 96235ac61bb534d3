// The search with hidden information. Users' games of that kind are in Python, where no sanitizer
// runs.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "backends/rollout.h"
#include "fakes.h"

namespace pymcts {
namespace {

// Two seats each hold a secret card, and name a number three times. Whoever has named the other's
// card more often wins.
class Secrets final : public Game {
 public:
  static constexpr int kCards = 4, kPlies = 6;
  struct State {
    std::array<int8_t, 2> cards;
    std::array<int8_t, kPlies> named;  // from 1, or 0 if still to come

    int plies() const { return kPlies - static_cast<int>(std::ranges::count(named, 0)); }
  };
  static_assert(sizeof(State) == sizeof(uint64_t));

  explicit Secrets(int8_t second_card)
      : Game({.num_actions = kCards, .observation_shape = {2}}, {},
             {.state_size = sizeof(State), .hides = true}),
        second_card_(second_card) {}

  void initial_state(void* out) const override { at(out) = {{0, second_card_}, {}}; }
  void next_state(const void* state, int action, void* out) const override {
    at(out) = at(state);
    at(out).named[at(state).plies()] = static_cast<int8_t>(action + 1);
  }
  void information(const void* state, int seat, void* out) const override {
    at(out) = at(state);
    at(out).cards[1 - seat] = -1;
  }
  uint64_t hash_information(const void* information) const override { return key(information) % 7; }
  bool is_same_information(const void* one, const void* other) const override {
    return key(one) == key(other);
  }
  void resample(const void* state, int seat, uint64_t seed, void* out) const override {
    at(out) = at(state);
    at(out).cards[1 - seat] = static_cast<int8_t>(seed % kCards);
  }
  void observe(const void* state, float* out) const override {
    out[0] = static_cast<float>(at(state).plies());
    out[1] = at(state).cards[at(state).plies() % 2];
  }
  uint64_t key(const void* state) const override { return std::bit_cast<uint64_t>(at(state)); }

 private:
  static State& at(void* state) { return *static_cast<State*>(state); }
  static const State& at(const void* state) { return *static_cast<const State*>(state); }

  int raw_arrive(const void* state, float* rewards) const override {
    if (at(state).plies() < kPlies) return at(state).plies() % 2;
    int lead = 0;
    for (int ply = 0; ply < kPlies; ++ply) {
      if (at(state).named[ply] == at(state).cards[1 - ply % 2] + 1) lead += 1 - 2 * (ply % 2);
    }
    rewards[1] = -(rewards[0] = static_cast<float>(std::clamp(lead, -1, 1)));
    return kTerminal;
  }
  int raw_legal_actions(const void* /*state*/, Action* out) const override {
    std::iota(out, out + kCards, 0);
    return kCards;
  }
  void raw_chance_outcomes(const void* /*state*/, OutcomeSink /*sink*/,
                           void* /*target*/) const override {}
  bool raw_rollout(const void* state, Random& random, Action* /*scratch*/,
                   float* returns) const override {
    State played = at(state);
    while (raw_arrive(&played, returns) != kTerminal) {
      played.named[played.plies()] = static_cast<int8_t>(1 + random.below(kCards));
    }
    return true;
  }

  int8_t second_card_;
};

Result search_secrets(int8_t second_card, bool with_net, int leaves) {
  const GamePointer game = std::make_shared<Secrets>(second_card);
  const BackendPointer backend =
      with_net ? callback(game) : std::make_shared<RolloutBackend>(*game, 1);
  Settings settings;
  settings.simulations = 1500;  // so that some worlds are kept, and others drawn again
  settings.leaves = leaves;
  settings.rollout_weight = 0.5;
  const auto search = new_search(game, settings);
  Result result = run_search(game, backend, search, {.batch_size = leaves, .leaves = leaves});
  for (Index index = 0; index < search->tree().size(); ++index) {
    expect(search->tree()[index].pending == 0);
  }
  expect(std::reduce(result.visits.begin(), result.visits.end()) == settings.simulations);
  return result;
}

TEST(a_search_in_worlds_never_reads_the_other_seats_card) {
  for (const bool with_net : {false, true}) {
    for (const int leaves : {1, 8}) {
      expect(are_equal(search_secrets(0, with_net, leaves), search_secrets(3, with_net, leaves)));
    }
  }
}

}  // namespace
}  // namespace pymcts
