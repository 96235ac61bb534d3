// Hex as a plug-in; hex.py is the same game in Python.
//
//     pymcts train examples/hex.cpp:size=5
//
// X joins the top row to the bottom row, and O joins the left column to the right.
#include <pymcts/grid.h>
#include <pymcts/plugin.h>

#include <bit>

class Hex {
 public:
  static constexpr int kMaxSize = 13;
  using Stones = std::array<uint16_t, kMaxSize>;  // a bit for each column of each row

  struct State {
    std::array<Stones, 2> stones;  // by seat
    uint8_t player;
    bool over;
  };

  explicit Hex(pymcts::Options& options) : size_(options.integer("size", 7, 2, kMaxSize)) {}

  pymcts::Spec spec() const {
    return {.num_actions = area(), .observation_shape = {3, size_, size_}};
  }

  State initial_state() const { return {}; }
  int player(const State& state) const { return state.player; }
  bool is_terminal(const State& state) const { return state.over; }

  State next_state(State state, int action) const {
    place(state, action);
    state.over = joins_sides(state, state.player);
    state.player ^= 1;
    return state;
  }

  void legal_actions(const State& state, pymcts::Actions& out) const {
    for (int row = 0; row < size_; ++row) {
      unsigned empty = ~(state.stones[0][row] | state.stones[1][row]) & ((1U << size_) - 1);
      for (; empty != 0; empty &= empty - 1) out.add(row * size_ + std::countr_zero(empty));
    }
  }

  void rewards(const State& state, std::span<float> out) const {
    if (!state.over) return;
    out[state.player] = -1;
    out[1 - state.player] = 1;
  }

  // The mover's stones, the opponent's, and which way the mover plays.
  void observe(const State& state, std::span<float> out) const {
    for (int row = 0; row < size_; ++row) {
      pymcts::unpack_bits(state.stones[state.player][row], size_, &out[row * size_]);
      pymcts::unpack_bits(state.stones[1 - state.player][row], size_, &out[area() + row * size_]);
    }
    std::ranges::fill(out.last(area()), state.player);
  }

  std::vector<pymcts::Symmetry> symmetries() const {
    std::vector<int> half_turn;
    for (int cell = area() - 1; cell >= 0; --cell) half_turn.push_back(cell);
    return {pymcts::cell_symmetry(half_turn, 3)};
  }

  pymcts::GridSpec grid_spec() const {
    return {.rows = size_, .columns = size_, .hexagonal = true};
  }

  std::string grid_cells(const State& state) const {
    return pymcts::list_cells(size_, size_, [&](int row, int column) {
      const auto holds = [&](int seat) { return (state.stones[seat][row] >> column & 1) != 0; };
      return holds(0) ? 'X' : holds(1) ? 'O' : '.';
    });
  }

  std::string action_name(const State& /*state*/, int action) const {
    return pymcts::cell_name(action, size_);
  }

  // Optional, and quicker than a move at a time: filling the board leaves the winner as it is.
  State playout(State state, pymcts::Random& random) const {
    std::array<pymcts::Action, kMaxSize * kMaxSize> cells;
    pymcts::Actions empty(cells.data(), area());
    legal_actions(state, empty);
    for (int left = empty.size(); left > 0; --left, state.player ^= 1) {
      std::swap(cells[random.below(left)], cells[left - 1]);
      place(state, cells[left - 1]);
    }
    state.player = joins_sides(state, 0) ? 1 : 0;  // the loser
    state.over = true;
    return state;
  }

 private:
  int area() const { return size_ * size_; }

  void place(State& state, int cell) const {
    state.stones[state.player][cell / size_] |= 1 << cell % size_;
  }

  // Floods the seat's stones from one of its sides, and sees whether that reaches the other.
  bool joins_sides(const State& state, int seat) const {
    Stones reached{}, before{};
    unsigned columns = 0;
    do {
      before = reached;
      for (int row = 0; row < size_; ++row) {
        const unsigned side = seat == 1 ? 1 : row == 0 ? ~0U : 0;
        const unsigned above = row > 0 ? reached[row - 1] : 0;
        const unsigned below = row < size_ - 1 ? reached[row + 1] : 0;
        const unsigned next_to =
            above | above >> 1 | below | below << 1 | reached[row] << 1 | reached[row] >> 1;
        reached[row] |= (side | next_to) & state.stones[seat][row];
        columns |= reached[row];
      }
    } while (reached != before);
    return seat == 0 ? reached[size_ - 1] != 0 : columns >> (size_ - 1) != 0;
  }

  int size_;
};

PYMCTS_EXPORT_GAME(Hex)
