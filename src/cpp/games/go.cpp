// Go with area scoring and positional superko, and without suicide. Actions are the points, then a
// pass. Two passes in a row end the game, and every stone on the board then counts as alive.
//
// A GTP controller or an SGF file may let a colour move twice. For them `next_state` also takes the
// number after the pass, which is never legal: it hands the turn over and does not count as a pass.
#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "games/builtin.h"
#include "games/go_board.h"
#include "pymcts/grid.h"
#include "pymcts/plugin.h"

namespace pymcts {
namespace {

constexpr int kMaxSize = 19;
constexpr int kSmallSize = 11;
constexpr int kPliesPerPoint = 3;  // A game that gets so long is scored as it stands.
constexpr int kLargestKomi = 1'000'000'000;
// Killing a group often costs up to three stones. Giving up more mostly throws a seki away.
constexpr int kLargestSacrifice = 3;
constexpr int kDifferences = 32;
constexpr std::string_view kColumns = "ABCDEFGHJKLMNOPQRST";

int read_size(Options& options) { return options.integer("size", kMaxSize, 5, kMaxSize); }

// Every node stores a state, so a small board gets a small one.
template <int kLargest>
class Go {
  static constexpr int kMostPoints = kLargest * kLargest;
  using Board = GoBoard<(kMostPoints + 63) / 64>;
  using Points = Board::Points;
  using Stones = Board::Stones;
  using Move = std::conditional_t<(kMostPoints < 256), uint8_t, uint16_t>;

 public:
  // Superko needs the earlier positions. The moves take far less room, and are replayed on demand.
  struct State {
    Stones stones{};
    Stones ever{};  // where each seat has had a stone: only a move there can repeat a position
    Board::ByLiberties by_liberties{};
    Points forbidden{};  // the empty points where the mover may not play
    // For each difference between the seats' stones, wrapped round: the most stones that such a
    // position has had. A position with more stones cannot be a repetition.
    std::array<Move, kDifferences> most_stones{};
    uint16_t plies = 0;
    std::array<Move, kPliesPerPoint * kMostPoints> moves{};
  };

  explicit Go(Options& options)
      : size_(read_size(options)),
        komi_(options.number("komi", 7.5, -kLargestKomi, kLargestKomi)),
        board_(size_),
        avoided_(read_avoided(options)) {}

  Spec spec() const {
    return {.num_actions = area() + 1, .observation_shape = {kPlanes, size_, size_}};
  }
  static State initial_state() { return {}; }

  [[gnu::flatten]] State next_state(const State& before, int action) const {
    const Stones stones = after(before.stones, player(before), action);
    State state = before;
    record(state, action, stones);
    Move& most = state.most_stones[difference(stones)];
    most = std::max(most, static_cast<Move>(count(stones)));
    board_.count_liberties(before.stones, stones, state.by_liberties);
    state.forbidden = forbidden(state);
    return state;
  }

  void legal_actions(const State& state, Actions& out) const {
    if (is_terminal(state)) return;
    Points points = playable(state);
    bool may_pass = true;
    for (const auto& [seat, action, until] : avoided_) {
      if (seat != player(state) || state.plies >= until) continue;
      if (action == pass()) {
        may_pass = false;
      } else {
        points = points - Points::of(action);
      }
    }
    for (int first = 0; first < area(); first += 64) out.add_bits(first, points.words[first / 64]);
    if (may_pass || !points.any()) out.add(pass());
  }

  static int player(const State& state) { return state.plies % 2; }
  bool is_terminal(const State& state) const {
    return state.plies == kPliesPerPoint * area() || (passed(state, 1) && passed(state, 2));
  }

  void rewards(const State& state, std::span<float> out) const {
    if (!is_terminal(state)) return;
    const double lead = lead_of(0, state.stones);
    if (lead == 0) return;
    out[0] = lead > 0 ? 1 : -1;
    out[1] = -out[0];
  }

  int winning_action(const State& state) const {
    const int seat = player(state);
    const auto applies = [&](const Avoided& move) { return state.plies < move.until; };
    if (std::ranges::any_of(avoided_, applies)) return -1;
    const bool is_last_ply = state.plies + 1 == kPliesPerPoint * area();
    if ((is_last_ply || passed(state, 1)) && lead_of(seat, state.stones) > 0) return pass();
    int found = -1;
    (is_last_ply ? playable(state) : Points{}).for_each([&](int point) {
      if (lead_of(seat, after(state.stones, seat, point)) > 0) found = point;
    });
    return found;
  }

  void observe(const State& state, Bits& out) const {
    const int seat = player(state);
    const Points open = board_.empty(state.stones), all = board_.empty({});
    const auto [one, two, three] = state.by_liberties;
    const Stones territories = board_.territories(state.stones);
    const auto played = [&](int ago) {
      const bool is_stone = state.plies >= ago && state.moves[state.plies - ago] < pass();
      return is_stone ? Points::of(state.moves[state.plies - ago]) : Points{};
    };
    const std::array<Points, kPlanes> planes{state.stones[seat],
                                             state.stones[1 - seat],
                                             open,
                                             one,
                                             two,
                                             three,
                                             state.forbidden,
                                             played(1),
                                             played(2),
                                             territories[seat],
                                             territories[1 - seat],
                                             passed(state, 1) ? all : Points{},
                                             seat == 1 ? all : Points{}};
    for (const Points& plane : planes) {
      for (int i = 0; 64 * i < area(); ++i) out.add(plane.words[i], std::min(64, area() - 64 * i));
    }
  }

  // Random moves that fill no eye of the mover's own, and a pass only when there is none.
  template <bool kKeepsSeki = false>
  State playout(State state, Random& random) const {
    History history = replay(state);
    std::array<Move, kMostPoints> open;  // NOLINT(*-member-init): only `count` are read
    int count = 0;
    const auto add = [&](int point) { open[count++] = static_cast<Move>(point); };
    board_.empty(state.stones).for_each(add);
    while (!is_terminal(state)) {
      const int seat = player(state);
      std::optional<Stones> next;
      int untried = count;
      while (!next && untried > 0) {
        const int drawn = random.below(untried--);
        std::swap(open[drawn], open[untried]);
        if (board_.is_eye(state.stones, seat, open[untried])) continue;
        next = board_.place(state.stones, seat, open[untried]);
        if (next && state.ever[seat].has(open[untried]) && repeats(history, *next)) next.reset();
        if (kKeepsSeki && next && is_large_sacrifice(state, open[untried], *next)) next.reset();
      }
      if (!next) {
        record(state, pass(), state.stones);
        continue;
      }
      const int point = open[untried];
      open[untried] = open[--count];
      (state.stones[1 - seat] - (*next)[1 - seat]).for_each(add);
      record(state, point, history.emplace_back(*next));
    }
    return state;
  }

  // See `go_owners`.
  std::string owners(std::string_view board, int playouts, uint64_t seed) const {
    State state;
    for (int point = 0; point < area(); ++point) {
      if (board.at(point) == 0) continue;
      Points& stones = state.stones[board[point] == 1 ? 0 : 1];
      stones = stones | Points::of(point);
    }
    Random random(seed);
    std::string found;
    for (int count = 0; count < playouts; ++count) {
      const Stones areas = board_.areas(playout<true>(state, random).stones);
      for (int point = 0; point < area(); ++point) {
        found += static_cast<char>(int{areas[0].has(point)} - int{areas[1].has(point)});
      }
    }
    return found;
  }

  std::vector<Symmetry> symmetries() const {
    std::vector<Symmetry> symmetries = grid_symmetries(kPlanes, size_, size_);
    for (Symmetry& symmetry : symmetries) symmetry.actions.push_back(pass());
    return symmetries;
  }

  GridSpec grid_spec() const {
    GridSpec grid{.rows = size_, .columns = size_};
    for (int row = size_; row > 0; --row) grid.row_names.push_back(std::to_string(row));
    grid.column_names = kColumns.substr(0, size_);
    return grid;
  }

  std::string grid_cells(const State& state) const {
    return list_cells(size_, size_, [&](int row, int column) {
      const int point = row * size_ + column;
      return state.stones[0].has(point) ? 'X' : state.stones[1].has(point) ? 'O' : '.';
    });
  }

  std::string action_name(const State& /*state*/, int action) const {
    if (action == pass()) return "pass";
    return kColumns[action % size_] + std::to_string(size_ - action / size_);
  }

 private:
  using History = std::vector<Stones>;

  // A move that an analysis leaves out while the game has fewer plies than `until`.
  struct Avoided {
    int seat, action, until;
  };

  static constexpr int kPlanes = 13;  // docs/games.md lists them

  int area() const { return size_ * size_; }
  int pass() const { return area(); }
  bool passed(const State& state, int ago) const {
    return state.plies >= ago && state.moves[state.plies - ago] == pass();
  }

  // The option lists the three numbers of each. It serves GTP's analysis and not users, so it is
  // first read from a copy, which keeps it out of the message that lists the game's options.
  std::vector<Avoided> read_avoided(Options& options) const {
    std::vector<Avoided> moves;
    if (Options(options).text("avoid", "").empty()) return moves;
    std::istringstream numbers(options.text("avoid", ""));
    for (Avoided move{}; numbers >> move.seat >> move.action >> move.until;) {
      if (move.action < 0 || move.action > pass()) break;
      moves.push_back(move);
    }
    if (!numbers.eof()) throw std::invalid_argument("avoid must list seats, actions and plies");
    return moves;
  }

  bool is_large_sacrifice(const State& state, int point, const Stones& next) const {
    const int seat = player(state);
    if (next[1 - seat] != state.stones[1 - seat]) return false;
    const Points open = board_.empty(next), stone = Points::of(point);
    if ((board_.around(stone) & open).count() > 1) return false;
    const Points chain = board_.flood(stone, next[seat]);
    return chain.count() > kLargestSacrifice && (board_.around(chain) & open).count() == 1;
  }

  Stones after(const Stones& stones, int seat, int action) const {
    return action >= pass() ? stones : board_.place(stones, seat, action).value_or(stones);
  }

  static void record(State& state, int action, const Stones& stones) {
    const int seat = player(state);
    state.stones = stones;
    state.ever[seat] = state.ever[seat] | stones[seat];
    state.moves[state.plies++] = static_cast<Move>(action);
  }

  [[gnu::flatten, gnu::noinline]] History replay(const State& state) const {
    History history;
    history.reserve(kPliesPerPoint * area());
    Stones stones{};
    for (int ply = 0; ply < state.plies; ++ply) {
      stones = history.emplace_back(after(stones, ply % 2, state.moves[ply]));
    }
    return history;
  }

  // The latest first, since most repetitions are plain ko.
  static bool repeats(const History& history, const Stones& stones) {
    return std::find(history.rbegin(), history.rend(), stones) != history.rend();
  }

  static int count(const Stones& stones) { return (stones[0] | stones[1]).count(); }
  static int difference(const Stones& stones) {
    return (stones[0].count() - stones[1].count()) & (kDifferences - 1);
  }

  Points playable(const State& state) const { return board_.empty(state.stones) - state.forbidden; }

  // Suicides and repetitions. The game is replayed only if the counts of stones allow a repetition.
  Points forbidden(const State& state) const {
    const int seat = player(state);
    const Points open = board_.empty(state.stones), &in_atari = state.by_liberties[0];
    const Points captures = board_.around(state.stones[1 - seat] & in_atari) & open;
    Points found = open - captures - board_.around(open | (state.stones[seat] - in_atari));

    // Every move that captures nothing leaves the same counts, so any empty point shows them.
    Stones with_one_more = state.stones;
    with_one_more[seat] = with_one_more[seat] | Points::of(open.any() ? open.first() : 0);
    const Points suspects =
        (may_repeat(state, with_one_more) ? open - found : captures) & state.ever[seat];
    History history;
    suspects.for_each([&](int point) {
      const Stones next = after(state.stones, seat, point);
      if (!may_repeat(state, next)) return;
      if (history.empty()) history = replay(state);
      if (repeats(history, next)) found = found | Points::of(point);
    });
    return found;
  }

  static bool may_repeat(const State& state, const Stones& stones) {
    return count(stones) <= state.most_stones[difference(stones)];
  }

  double lead_of(int seat, const Stones& stones) const {
    const Stones areas = board_.areas(stones);
    const double black = areas[0].count() - areas[1].count() - komi_;
    return seat == 0 ? black : -black;
  }

  int size_;
  double komi_;
  Board board_;
  std::vector<Avoided> avoided_;
};

}  // namespace

const GameTable& go_table(Options options) {
  return read_size(options) <= kSmallSize ? kGameTable<Go<kSmallSize>> : kGameTable<Go<kMaxSize>>;
}

std::string go_owners(int size, std::string_view board, int playouts, uint64_t seed) {
  Options options({{"size", std::to_string(size)}});
  return size <= kSmallSize ? Go<kSmallSize>(options).owners(board, playouts, seed)
                            : Go<kMaxSize>(options).owners(board, playouts, seed);
}

}  // namespace pymcts
