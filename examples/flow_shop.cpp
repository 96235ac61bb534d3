// A permutation flow shop as a plug-in: order the jobs so that the last one is finished soonest.
//
//     pymcts solve examples/flow_shop.cpp --seconds 10
//
// Every job passes the machines in turn. The times are drawn as Taillard (1993) drew those of his
// instances, and the default seed is that of his first.
#include <pymcts/plugin.h>

#include <algorithm>
#include <string>

class FlowShop {
 public:
  static constexpr int kMaxJobs = 64, kMaxMachines = 20;

  struct State {
    uint64_t waiting;                           // a bit for each job
    std::array<int32_t, kMaxMachines> free_at;  // for each machine
  };

  explicit FlowShop(pymcts::Options& options)
      : jobs_(options.integer("jobs", 20, 1, kMaxJobs)),
        machines_(options.integer("machines", 5, 1, kMaxMachines)) {
    constexpr int kModulus = 2147483647;
    int64_t seed = options.integer("seed", 873654221, 1, kModulus - 1);
    for (int machine = 0; machine < machines_; ++machine) {
      for (int job = 0; job < jobs_; ++job) {
        seed = seed * 16807 % kModulus;
        times_[job][machine] = static_cast<int32_t>(1 + seed * 99 / kModulus);
      }
    }
  }

  pymcts::Spec spec() const {
    return {.num_players = 1,
            .num_actions = jobs_,
            .observation_shape = {jobs_},
            .value_range = std::nullopt};
  }

  State initial_state() const { return {~uint64_t{0} >> (kMaxJobs - jobs_), {}}; }
  static int player(const State& /*state*/) { return 0; }
  static bool is_terminal(const State& state) { return state.waiting == 0; }
  static void legal_actions(const State& state, pymcts::Actions& out) {
    out.add_bits(0, state.waiting);
  }

  State next_state(State state, int job) const {
    state.waiting &= ~(uint64_t{1} << job);
    for (int machine = 0, ready = 0; machine < machines_; ++machine) {
      state.free_at[machine] = ready =
          std::max(state.free_at[machine], ready) + times_[job][machine];
    }
    return state;
  }

  void rewards(const State& state, std::span<float> out) const {
    if (is_terminal(state)) out[0] = static_cast<float>(-state.free_at[machines_ - 1]);
  }

  std::string render(const State& state) const {
    std::string text = "The machines are free at";
    for (int machine = 0; machine < machines_; ++machine)
      text += ' ' + std::to_string(state.free_at[machine]);
    return text;
  }

  void observe(const State& state, std::span<float> out) const {
    for (int job = 0; job < jobs_; ++job) out[job] = static_cast<float>(state.waiting >> job & 1);
  }

 private:
  int jobs_;
  int machines_;
  std::array<std::array<int32_t, kMaxMachines>, kMaxJobs> times_{};
};

PYMCTS_EXPORT_GAME(FlowShop)
