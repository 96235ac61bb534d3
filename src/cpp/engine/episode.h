#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/explorer.h"
#include "engine/packing.h"
#include "engine/task.h"

namespace pymcts {

// pymcts.PlayConfig, with the search that it plays by.
struct PlaySettings {
  Settings search;
  size_t max_moves = 1000;
  std::optional<int> temperature_moves;
  std::optional<Dirichlet> move_noise;
  double epsilon = 0;
  std::vector<Action> first_moves;
  double fast_fraction = 0;
  uint32_t fast_simulations = 0;
  double value_trace = 0;
  uint32_t proof_simulations = 0;
};

// pymcts.Episode, packed. From `plies` on, each member holds a row for each sample.
struct Episode {
  std::vector<int> actions;
  std::vector<float> returns;
  bool truncated = false;
  Stats stats;
  std::vector<float> rewards;  // [ply, seat]

  std::vector<int> plies;
  std::vector<int> movers;
  PackedRows observations;
  // The legal moves of sample i lie from `starts[i]` up to `starts[i + 1]`, in rising order.
  std::vector<size_t> starts = {0};
  std::vector<Action> moves;
  std::vector<float> shares;  // of the search's policy, for each of `moves`
  std::vector<float> values;
  std::vector<float> search_values;
};

// Plays one game against itself. Each move gets a fresh tree, since inherited visits would drown
// the root noise; the cache saves the evaluations.
class EpisodeTask : public Task {
 public:
  EpisodeTask(std::shared_ptr<const Game> game, std::shared_ptr<const PlaySettings> settings,
              uint64_t seed, uint64_t id);

  // In place of the game's initial state. It is a state of `game()` that is not terminal.
  void start_at(StateBuffer state) { start_.emplace(std::move(state)); }
  Search* next() override;
  bool has_result() const override { return !episode.returns.empty(); }
  const Game& game() const { return *game_; }
  // What `max_moves` counts: the plies, except that an environment's draws belong to its steps.
  size_t moves() const { return moves_; }
  // Of a finished task: whether `max_moves` ended it, and not the game or its own time limit.
  bool is_cut_off() const { return player_ != kTerminal; }

  Episode episode;

 private:
  struct Sample {
    Returns estimate;
    double trace;       // the share of its value that the next sample's replaces
    double regret = 0;  // what the search expected its move to lose; only with `epsilon`
    bool is_proven = false;
  };

  bool is_within_step() const { return game_->traits.is_environment && player_ == kChance; }
  bool has_time() const { return moves_ < settings_->max_moves || is_within_step(); }
  void write_start(void* out) const;
  void begin_search();
  void record_sample(int played);
  void set_policy(size_t sample, std::span<const double> policy);
  void play(int action);
  void forfeit();
  void prove_ending();
  void assign_values();
  void weaken_traces();
  void trace_estimates(std::span<const double> onward);
  void append_from_mover(const double* per_seat, int mover, std::vector<float>& out) const;

  std::shared_ptr<const Game> searched_;
  const Game* game_;  // The same, unless that is a learned model of this one.
  std::shared_ptr<const PlaySettings> settings_;
  Random random_;
  std::unique_ptr<Search> search_;  // only while the game is being played
  std::optional<StateBuffer> start_;
  StateBuffer state_;
  StateBuffer next_state_;
  int player_ = 0;
  size_t moves_ = 0;
  int searches_ = 0;
  bool fast_ = false;
  Explorer explorer_;
  std::vector<double> discounts_;  // of each ply
  std::vector<Sample> samples_;
  ObservationPacker observations_;  // of the samples
  std::vector<double> policy_;      // of the last search, by its root's moves
  Returns estimate_{};              // likewise, by seat
  size_t estimated_ply_ = 0;
};

}  // namespace pymcts
