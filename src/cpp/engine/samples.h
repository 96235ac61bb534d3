// The training samples of many games, in the form in which the trainer's window holds them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/episode.h"
#include "engine/packing.h"

namespace pymcts {

// From `observations` on, each member has a row for each sample, game after game.
struct Samples {
  // Fills a row of `moves` after its legal ones. No action has this number.
  static constexpr Action kNoMove = 0xFFFF;

  // The tasks must all have ended, and play one game. There is at least one.
  explicit Samples(std::span<const std::shared_ptr<EpisodeTask>> tasks);

  size_t size = 0;
  size_t most_moves = 1;  // the length of a row of `moves` and `shares`
  Stats stats;
  size_t plies = 0;
  size_t truncated = 0;  // games
  size_t cut_off = 0;    // those of them that reached `max_moves`
  double first_seat_return = 0;

  PackedRows observations;
  std::vector<Action> moves;
  std::vector<float> shares;  // of the search's policy
  std::vector<float> outcomes;
  std::vector<float> search_values;
  std::vector<float> moves_left;
  std::vector<int> gaps;  // the plies until the game's next sample; 0 for its last
  // The action; the mover's reward until the next sample; 1 if the same seat moves then, -1 if
  // another does, and 0 if the game is over; and whether the game has a next sample.
  std::vector<float> steps;

 private:
  void add_policies(const Episode& episode);
  void add_steps(const Episode& episode, size_t players);
};

}  // namespace pymcts
