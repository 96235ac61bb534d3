#include "engine/samples.h"

#include <algorithm>

namespace pymcts {

Samples::Samples(std::span<const std::shared_ptr<EpisodeTask>> tasks)
    : observations(tasks.front()->episode.observations.widths) {
  for (const auto& task : tasks) {
    const Episode& episode = task->episode;
    std::ranges::transform(observations.widths, episode.observations.widths,
                           observations.widths.begin(), std::ranges::max);
    for (size_t i = 0; i < episode.plies.size(); ++i) {
      most_moves = std::max(most_moves, episode.starts[i + 1] - episode.starts[i]);
    }
  }
  for (const auto& task : tasks) {
    const Episode& episode = task->episode;
    size += episode.plies.size();
    stats.simulations += episode.stats.simulations;
    stats.evaluations += episode.stats.evaluations;
    plies += task->moves();
    truncated += episode.truncated ? 1 : 0;
    cut_off += task->is_cut_off() ? 1 : 0;
    first_seat_return += episode.returns[0];

    observations.append(episode.observations);
    outcomes.insert(outcomes.end(), episode.values.begin(), episode.values.end());
    search_values.insert(search_values.end(), episode.search_values.begin(),
                         episode.search_values.end());
    add_policies(episode);
    add_steps(episode, task->game().spec.num_players);
  }
}

void Samples::add_policies(const Episode& episode) {
  for (size_t i = 0; i < episode.plies.size(); ++i) {
    const size_t row = moves.size(), start = episode.starts[i];
    const size_t count = episode.starts[i + 1] - start;
    moves.resize(row + most_moves, kNoMove);
    shares.resize(row + most_moves);
    std::copy_n(&episode.moves[start], count, &moves[row]);
    std::copy_n(&episode.shares[start], count, &shares[row]);
  }
}

void Samples::add_steps(const Episode& episode, size_t players) {
  for (size_t i = 0; i < episode.plies.size(); ++i) {
    const bool has_next = i + 1 < episode.plies.size();
    const size_t ply = episode.plies[i];
    const size_t end = has_next ? episode.plies[i + 1] : episode.actions.size();
    float reward = 0;
    for (size_t at = ply; at < end; ++at) {
      reward += episode.rewards[at * players + episode.movers[i]];
    }
    float turn = episode.truncated ? 1 : 0;
    if (has_next) turn = episode.movers[i + 1] == episode.movers[i] ? 1 : -1;
    moves_left.push_back(static_cast<float>(episode.actions.size() - ply));
    gaps.push_back(has_next ? static_cast<int>(end - ply) : 0);
    steps.insert(steps.end(),
                 {static_cast<float>(episode.actions[ply]), reward, turn, has_next ? 1.F : 0.F});
  }
}

}  // namespace pymcts
