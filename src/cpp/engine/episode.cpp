#include "engine/episode.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "engine/prover.h"

namespace pymcts {
namespace {

constexpr int kRolloutsAfterCutOff = 8;

template <class T>
T* add_row(std::vector<T>& rows, size_t width) {
  rows.resize(rows.size() + width);
  return rows.data() + rows.size() - width;
}

}  // namespace

EpisodeTask::EpisodeTask(std::shared_ptr<const Game> game,
                         std::shared_ptr<const PlaySettings> settings, uint64_t seed, uint64_t id)
    : searched_(std::move(game)),
      game_(&searched_->real()),
      settings_(std::move(settings)),
      random_(seed, id),
      state_(*searched_),
      next_state_(*searched_) {
  position.game = id;
}

Search* EpisodeTask::next() {
  if (search_) {
    if (search_->stop_reason() == Stop::kAsked) return nullptr;
    const Decision decision = decide(*search_, search_->random(), policy_, settings_->move_noise);
    episode.stats.simulations += search_->stats.simulations;
    episode.stats.evaluations += search_->stats.evaluations;
    episode.stats.cache_hits += search_->stats.cache_hits;
    const auto visits = static_cast<double>(search_->tree()[search_->root()].visits);
    std::ranges::transform(search_->root_returns(), estimate_.begin(),
                           [&](double sum) { return sum / visits; });
    estimate_[player_] = decision.value;
    if (game_->value_size < game_->spec.num_players) estimate_[1 - player_] = -decision.value;
    estimated_ply_ = episode.actions.size();
    const Tree& tree = search_->tree();
    const Node& root = tree[search_->root()];
    const int move = explorer_.next_move(tree, root, random_).value_or(decision.move);
    if (!fast_) record_sample(move);
    play(tree.action(root, move));
  } else {
    search_ = std::make_unique<Search>(searched_, settings_->search, Random(random_.next()));
    explorer_ = Explorer(settings_->epsilon, random_);
    write_start(state_.get());
    std::array<float, kMaxPlayers> unused{};
    player_ = game_->arrive(state_.get(), unused.data());
  }

  std::vector<Action> outcomes;
  std::vector<float> probabilities;
  while (player_ == kChance && has_time()) {
    play(game_->random_outcome(state_.get(), random_, outcomes, probabilities));
  }
  if (player_ != kTerminal && has_time()) {
    begin_search();
    return search_.get();
  }
  episode.truncated = player_ != kTerminal || game_->truncated_mover(state_.get()) != kTerminal;
  if (episode.truncated && !game_->spec.step_rewards) forfeit();
  if (settings_->proof_simulations > 0) prove_ending();
  assign_values();
  search_.reset();
  policy_ = std::vector<double>();
  episode.observations = std::exchange(observations_, {}).packed(*game_);
  return nullptr;
}

void EpisodeTask::write_start(void* out) const {
  if (start_) {
    game_->assign(out, start_->get());
  } else {
    game_->initial_state(out);
  }
}

void EpisodeTask::begin_search() {
  Settings settings = settings_->search;
  fast_ = random_.uniform() < settings_->fast_fraction;
  if (fast_) {
    settings.simulations = std::min(settings.simulations, settings_->fast_simulations);
    // The Gumbel rule's noise is its only way of varying its play, and costs it no strength.
    if (!std::holds_alternative<Gumbel>(settings.rule)) settings.noise.reset();
    if (auto* puct = std::get_if<Puct>(&settings.rule)) puct->forced_playouts = 0;
  }
  if (settings_->temperature_moves && searches_ >= *settings_->temperature_moves) {
    settings.temperature = 0;
    if (std::holds_alternative<Gumbel>(settings.rule)) settings.noise.reset();  // it samples too
  }
  if (episode.actions.empty()) settings.root_actions = settings_->first_moves;
  ++searches_;
  search_->configure(settings);
  search_->set_root(state_.get());
  search_->begin();
}

void EpisodeTask::record_sample(int played) {
  episode.plies.push_back(position.ply);
  episode.movers.push_back(player_);
  observations_.add(*game_, state_.get());

  const Tree& tree = search_->tree();
  const Node& root = tree[search_->root()];
  // What follows a move that the search thought poor says little about the position before it.
  Sample& sample = samples_.emplace_back(Sample{estimate_, settings_->value_trace});
  if (settings_->epsilon == 0) {
    sample.trace *= policy_[played] / std::ranges::max(policy_);
  } else if (const Edge* edge = tree.find_edge(root, played); edge != nullptr && edge->visits > 0) {
    sample.regret = std::max(estimate_[player_] - edge->q, 0.);
  }

  const std::span moves(add_row(episode.moves, root.num_moves), root.num_moves);
  for (int move = 0; move < root.num_moves; ++move) moves[move] = tree.action(root, move);
  episode.starts.push_back(episode.moves.size());
  episode.shares.insert(episode.shares.end(), policy_.begin(), policy_.end());
  if (std::ranges::is_sorted(moves)) return;
  std::vector<double> by_action(game_->spec.num_actions);
  for (int move = 0; move < root.num_moves; ++move) by_action[moves[move]] = policy_[move];
  std::ranges::sort(moves);
  set_policy(samples_.size() - 1, by_action);
}

void EpisodeTask::set_policy(size_t sample, std::span<const double> policy) {
  for (size_t at = episode.starts[sample]; at < episode.starts[sample + 1]; ++at) {
    episode.shares[at] = static_cast<float>(policy[episode.moves[at]]);
  }
}

void EpisodeTask::play(int action) {
  if (!is_within_step()) ++moves_;
  game_->next_state(state_.get(), action, next_state_.get());
  state_.swap(next_state_);
  player_ = game_->arrive(state_.get(), add_row(episode.rewards, game_->spec.num_players));
  discounts_.push_back(game_->discount_into(player_));
  episode.actions.push_back(action);
  if (log != nullptr) {
    Event& event = log->emplace_back(position);
    event.kind = Event::Kind::kMoved;
    event.action = action;
  }
  ++position.ply;
}

// Ends a game that was cut off with the stand-ins for its final rewards. If those are learned, its
// searches may have stayed far from any ending, so random play from here looks for some more. If
// there are still none, the last search's estimate is all that is left.
void EpisodeTask::forfeit() {
  const Spec& spec = game_->spec;
  Endings endings = searched_->traits.is_learned ? Endings(spec) : search_->endings();
  std::vector<Action> scratch(spec.num_actions);
  std::array<float, kMaxPlayers> returns{};
  for (int rollout = 0; endings.are_learned() && rollout < kRolloutsAfterCutOff; ++rollout) {
    if (!game_->rollout(state_.get(), random_, scratch.data(), returns.data())) break;
    endings.include([&](int seat) { return returns[seat]; });
  }
  const std::span last = std::span(episode.rewards).last(spec.num_players);
  for (int seat = 0; seat < spec.num_players; ++seat) {
    last[seat] = static_cast<float>(
        endings.are_known() ? endings.stand_in(Unfinished::kCutOff, seat) : estimate_[seat]);
  }
}

// Gives exact targets to the last samples, going back until one cannot be solved. The earlier ones
// then get the result of perfect play from there, and not that of the blunders which followed.
void EpisodeTask::prove_ending() {
  std::vector<StateBuffer> states;  // before each ply
  states.reserve(episode.actions.size() + 1);
  write_start(states.emplace_back(*game_).get());
  for (const int action : episode.actions) {
    const void* before = states.back().get();
    game_->next_state(before, action, states.emplace_back(*game_).get());
  }
  Prover prover(searched_, settings_->proof_simulations, Random(random_.next()));
  const bool has_fewer_openings = !settings_->first_moves.empty();
  for (size_t i = samples_.size(); i-- > 0;) {
    if (has_fewer_openings && episode.plies[i] == 0) return;
    const std::optional<Prover::Proof> proof =
        prover.prove(states[episode.plies[i]].get(), interruption);
    if (!proof) return;
    samples_[i] = {.estimate = proof->returns, .trace = 0, .is_proven = true};
    set_policy(i, proof->policy);
  }
}

// In a game with step rewards that was cut off, the last search's estimate stands in for the rest.
// Counting that as nothing would teach that rewards dry up.
void EpisodeTask::assign_values() {
  const Spec& spec = game_->spec;
  const size_t players = spec.num_players, plies = episode.actions.size();
  episode.returns.assign(players, 0);
  std::vector<double> onward((plies + 1) * players);  // [ply, seat]
  for (size_t ply = plies, sample = samples_.size(); ply-- > 0;) {
    const bool estimated = episode.truncated && spec.step_rewards && ply == estimated_ply_;
    const Returns* known = estimated ? &estimate_ : nullptr;
    if (sample > 0 && std::cmp_equal(episode.plies[sample - 1], ply)) {
      --sample;
      if (samples_[sample].is_proven) known = &samples_[sample].estimate;
    }
    for (size_t seat = 0, at = ply * players; seat < players; ++seat, ++at) {
      episode.returns[seat] += episode.rewards[at];
      onward[at] = known != nullptr ? (*known)[seat]
                                    : episode.rewards[at] + discounts_[ply] * onward[at + players];
    }
  }
  weaken_traces();
  trace_estimates(onward);
  for (size_t i = 0; i < samples_.size(); ++i) {
    append_from_mover(&onward[episode.plies[i] * players], episode.movers[i], episode.values);
    append_from_mover(samples_[i].estimate.data(), episode.movers[i], episode.search_values);
  }
  samples_ = std::vector<Sample>();  // which frees them
}

// The policy gives nearly every random move a share of 0. Cutting the trace at each would keep news
// of a distant goal from spreading. So with `epsilon`, it is cut only as far as a move's regret is
// large beside the values of this game.
void EpisodeTask::weaken_traces() {
  double largest = 0;
  for (size_t i = 0; i < samples_.size(); ++i) {
    largest = std::max(largest, std::abs(samples_[i].estimate[episode.movers[i]]));
  }
  for (Sample& sample : samples_) {
    if (sample.regret > 0) sample.trace *= largest > 0 ? std::exp(-sample.regret / largest) : 0;
  }
}

// Makes each estimate a lambda-return (Sutton, 1988): it moves towards the rewards up to the next
// sample, plus that sample's own traced estimate. `onward` is the return by [ply, seat].
//
// With hidden information, the next sample is the same seat's. Another seat's estimate would forget
// this one's cards.
void EpisodeTask::trace_estimates(std::span<const double> onward) {
  struct Next {
    int ply;
    Returns excess;  // of its estimate over its return
  };
  const Spec& spec = game_->spec;
  std::array<Next, kMaxPlayers> nexts{};
  for (size_t i = samples_.size(); i-- > 0;) {
    const int ply = episode.plies[i];
    Next& next = nexts[game_->traits.hides ? episode.movers[i] : 0];
    const int gap = std::max(next.ply - ply, 0);
    const double discount =
        std::accumulate(&discounts_[ply], &discounts_[ply] + gap, 1., std::multiplies());
    for (int seat = 0; seat < spec.num_players; ++seat) {
      const double actual = onward[static_cast<size_t>(ply) * spec.num_players + seat];
      double& estimate = samples_[i].estimate[seat];
      estimate = std::lerp(estimate, actual + discount * next.excess[seat], samples_[i].trace);
      next.excess[seat] = estimate - actual;
    }
    next.ply = ply;
  }
}

void EpisodeTask::append_from_mover(const double* per_seat, int mover,
                                    std::vector<float>& out) const {
  for (int i = 0; i < game_->value_size; ++i) {
    out.push_back(static_cast<float>(per_seat[(mover + i) % game_->spec.num_players]));
  }
}

}  // namespace pymcts
