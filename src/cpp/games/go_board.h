// The geometry of Go: chains, liberties, captures, eyes and territory. It knows no history.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "games/bitboard.h"

namespace pymcts {

template <int kWords>
class GoBoard {
 public:
  using Points = Bitboard<kWords>;       // bit row * size + column
  using Stones = std::array<Points, 2>;  // by seat
  // The stones of both seats whose chains have one liberty, two, and three.
  using ByLiberties = std::array<Points, 3>;

  explicit GoBoard(int size) : size_(size) {
    for (int point = 0; point < size * size; ++point) {
      all_ = all_ | Points::of(point);
      if (point % size == 0) left_edge_ = left_edge_ | Points::of(point);
    }
    right_edge_ = left_edge_ << (size - 1);
    for (int point = 0; point < size * size; ++point) {
      const Points beside = sideways(Points::of(point));
      surroundings_.push_back({around(Points::of(point)), vertically(beside)});
    }
  }

  Points empty(const Stones& stones) const { return all_ - stones[0] - stones[1]; }

  // The points that touch any of these.
  Points around(const Points& points) const { return sideways(points) | vertically(points); }

  // All that is connected to `seed` through `within`.
  Points flood(Points seed, const Points& within) const {
    for (Points last; seed != last; seed = seed | (around(seed) & within)) last = seed;
    return seed;
  }

  // The stones after `seat` plays on an empty point and captures. Nothing if that is suicide.
  std::optional<Stones> place(Stones stones, int seat, int point) const {
    Points &own = stones[seat], &enemy = stones[1 - seat];
    const Points stone = Points::of(point), &touching = surroundings_[point].touching;
    own = own | stone;
    const Points open = empty(stones), breathing = around(open);
    Points captured;
    ((touching & enemy) - breathing).for_each([&](int neighbour) {
      captured = captured | chain_if_dead(Points::of(neighbour), enemy, breathing);
    });
    if (!captured.any() && chain_if_dead(stone, own, breathing).any()) return std::nullopt;
    enemy = enemy - captured;
    return stones;
  }

  // Enclosed by the seat's stones, with too few enemies on the diagonals to make the eye false.
  bool is_eye(const Stones& stones, int seat, int point) const {
    const auto& [touching, diagonal] = surroundings_[point];
    if ((touching - stones[seat]).any()) return false;
    const Points enemies = diagonal & stones[1 - seat];
    return !enemies.any() || (enemies.count() == 1 && diagonal.count() == 4);
  }

  // For each seat, the empty points from which only its stones can be reached.
  Stones territories(const Stones& stones) const {
    const Points open = empty(stones);
    const Points first = flood(around(stones[0]) & open, open);
    const Points second = flood(around(stones[1]) & open, open);
    return {first - second, second - first};
  }

  // For each seat, its stones and its territory.
  Stones areas(const Stones& stones) const {
    const Stones empties = territories(stones);
    return {stones[0] | empties[0], stones[1] | empties[1]};
  }

  // Brings `found` up to date after a move. Only the chains at or beside a change need counting.
  void count_liberties(const Stones& before, const Stones& stones, ByLiberties& found) const {
    const Points open = empty(stones), captured = open - empty(before);
    const Points changed = captured | (empty(before) - open), near = changed | around(changed);
    for (Points& each : found) each = each - captured;
    for (const Points& own : stones) {
      for (Points left = own & near; left.any();) {
        const Points chain = flood(Points::of(left.first()), own);
        const int liberties = (around(chain) & open).count();
        for (int i = 0; i < 3; ++i)
          found[i] = liberties == i + 1 ? found[i] | chain : found[i] - chain;
        left = left - chain;
      }
    }
  }

 private:
  struct Surroundings {
    Points touching, diagonal;
  };

  Points sideways(const Points& points) const {
    return (points - right_edge_) << 1 | (points - left_edge_) >> 1;
  }
  Points vertically(const Points& points) const {
    return (points << size_ & all_) | points >> size_;
  }

  // As `flood`, but gives up with no points once it meets a stone that has a liberty.
  Points chain_if_dead(Points chain, const Points& stones, const Points& breathing) const {
    for (Points last; chain != last; chain = chain | (around(chain) & stones)) {
      if ((chain & breathing).any()) return {};
      last = chain;
    }
    return chain;
  }

  int size_;
  Points all_, left_edge_, right_edge_;
  std::vector<Surroundings> surroundings_;
};

}  // namespace pymcts
