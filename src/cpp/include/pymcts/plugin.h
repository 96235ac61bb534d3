// Turns a game (see game.h) into a GameTable. A plug-in ends with PYMCTS_EXPORT_GAME(MyGame).
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <numeric>
#include <string>
#include <vector>

#include "pymcts/game.h"
#include "pymcts/grid.h"
#include "pymcts/hash.h"
#include "pymcts/rollout.h"
#include "pymcts/table.h"

namespace pymcts {
namespace detail {

// Padding holds whatever was in memory. Where the compiler cannot clear it, equal keys may look
// different: that loses a transposition, but never joins two positions.
template <class T>
std::array<std::byte, sizeof(T)> bytes_without_padding(T value) {
  static_assert(std::is_trivially_copyable_v<T>, "a key must be trivially copyable");
#ifdef __has_builtin
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&value);
#endif
#endif
  std::array<std::byte, sizeof(T)> bytes{};
  std::memcpy(bytes.data(), &value, sizeof value);
  return bytes;
}

// One configured game, and the table's entries as static functions over it.
template <GameRules G>
class Exported {
 public:
  static constexpr GameTable table() {
    GameTable table{};
    table.version = kTableVersion;
    table.create = create;
    table.destroy = [](void* game) { delete static_cast<Exported*>(game); };
    table.initial_state = [](const void* game, void* out) { put(of(game).initial_state(), out); };
    table.next_state = [](const void* game, const void* state, int action, void* out) {
      new (out) State(of(game).next_state(at(state), action));  // `out` is never `state`.
    };
    table.player = [](const void* game, const void* state) -> int {
      return of(game).player(at(state));
    };
    table.arrive = arrive;
    table.rewards = rewards;
    table.legal_actions = legal_actions;
    table.observe = observe;
    table.key = key;
    table.has_same_key = has_same_key;
    table.rollout = roll_out;
    table.symmetry = symmetry;
    add_optional(table);
    return table;
  }

 private:
  using State = G::State;

  static constexpr void add_optional(GameTable& table) {
    if constexpr (requires { &G::chance_outcomes; }) {
      table.chance_outcomes = [](const void* game, const void* state, OutcomeSink sink, void* to) {
        Outcomes outcomes(sink, to);
        of(game).chance_outcomes(at(state), outcomes);
      };
    }
    if constexpr (ObservesBits<G>) table.observe_bits = observe_bits;
    if constexpr (requires { &G::winning_action; }) {
      table.winning_action = [](const void* game, const void* state) -> int {
        return of(game).winning_action(at(state));
      };
    }
    if constexpr (requires { &G::render; }) {
      table.render = [](const void* game, const void* state, TextSink sink, void* to) {
        sink(to, of(game).render(at(state)).c_str());
      };
    }
    if constexpr (requires { &G::action_name; }) {
      table.action_name = [](const void* game, const void* state, int action, TextSink sink,
                             void* to) {
        sink(to, of(game).action_name(at(state), action).c_str());
      };
    }
    if constexpr (requires { &G::parse_state; }) {
      table.parse_state = [](const void* game, const char* text, void* out) {
        put(of(game).parse_state(text), out);
      };
      table.state_text = [](const void* game, const void* state, TextSink sink, void* to) {
        sink(to, of(game).state_text(at(state)).c_str());
      };
    }
    if constexpr (requires { &G::grid_spec; }) add_grid(table);
  }

  static constexpr void add_grid(GameTable& table) {
    table.grid_spec = [](const void* game, TextSink sink, GridInfo* info) {
      const GridSpec grid = of(game).grid_spec();
      info->rows = grid.rows;
      info->columns = grid.columns;
      info->hexagonal = grid.hexagonal;
      for (const std::string& letters : grid.pieces) sink(info->pieces, letters.c_str());
      sink(info->neutral, grid.neutral.c_str());
      for (const std::string& name : grid.row_names) sink(info->row_names, name.c_str());
      sink(info->column_names, grid.column_names.c_str());
    };
    table.grid_cells = [](const void* game, const void* state, TextSink sink, void* to) {
      sink(to, of(game).grid_cells(at(state)).c_str());
    };
    if constexpr (requires { &G::action_cells; }) {
      table.action_cells = [](const void* game, const void* state, int action, int32_t* from,
                              int32_t* to) {
        const ActionCells cells = of(game).action_cells(at(state), action);
        *from = cells.from;
        *to = cells.to;
      };
    }
  }

  explicit Exported(Options& options) : game_(construct(options)), spec_(game_.spec()) {
    options.refuse_unread();
    observation_size_ = std::accumulate(spec_.observation_shape.begin(),
                                        spec_.observation_shape.end(), 1UL, std::multiplies());
    if constexpr (requires { &G::symmetries; }) symmetries_ = game_.symmetries();
    for (const Symmetry& symmetry : symmetries_) {
      if (symmetry.observation.size() != observation_size_ ||
          symmetry.actions.size() != static_cast<size_t>(spec_.num_actions)) {
        throw GameError("symmetries must cover the whole observation and every action");
      }
    }
  }

  static G construct(Options& options) {
    if constexpr (std::constructible_from<G, Options&>) {
      return G(options);
    } else {
      return G();
    }
  }

  static const Exported& self(const void* game) { return *static_cast<const Exported*>(game); }
  static const G& of(const void* game) { return self(game).game_; }
  static const State& at(const void* state) { return *static_cast<const State*>(state); }
  static void put(const State& state, void* out) { std::memcpy(out, &state, sizeof state); }

  static std::span<float> zeroed(float* data, size_t size) {
    std::fill_n(data, size, 0.F);
    return {data, size};
  }

  static void* create(const char* const* pairs, int count, GameInfo* info) {
    std::map<std::string, std::string> given;
    for (; count > 0; --count, pairs += 2) given[pairs[0]] = pairs[1];
    Options options(given);
    auto* game = new Exported(options);
    const Spec& spec = game->spec_;
    *info = {.num_players = spec.num_players,
             .num_actions = spec.num_actions,
             .state_size = sizeof(State),
             .num_symmetries = static_cast<int32_t>(game->symmetries_.size()),
             .rank = static_cast<int32_t>(spec.observation_shape.size()),
             .observation_shape = spec.observation_shape.data(),
             .bounded = spec.value_range.has_value(),
             .zero_sum = spec.zero_sum,
             .step_rewards = spec.step_rewards,
             .low = spec.value_range.value_or(Range{}).low,
             .high = spec.value_range.value_or(Range{}).high,
             .discount = spec.discount};
    return game;
  }

  static int arrive(const void* game, const void* state, float* out) {
    const bool over = of(game).is_terminal(at(state));
    if (over || self(game).spec_.step_rewards) rewards(game, state, out);
    if (over) return kTerminal;
    const int player = of(game).player(at(state));
    if (player < kChance || player >= self(game).spec_.num_players) [[unlikely]] {
      throw GameError("player gave " + std::to_string(player) + ", which is no seat");
    }
    return player;
  }

  static void rewards(const void* game, const void* state, float* out) {
    of(game).rewards(at(state), zeroed(out, self(game).spec_.num_players));
  }

  static int legal_actions(const void* game, const void* state, Action* out) {
    Actions actions(out, self(game).spec_.num_actions);
    of(game).legal_actions(at(state), actions);
    return actions.size();
  }

  static void observe(const void* game, const void* state, float* out) {
    const size_t size = self(game).observation_size_;
    if constexpr (ObservesBits<G>) {
      std::vector<uint64_t> words(size / 64 + 1);
      observe_bits(game, state, words.data());
      for (size_t i = 0; i < size; i += 64) {
        unpack_bits(words[i / 64], static_cast<int>(std::min<size_t>(size - i, 64)), out + i);
      }
    } else {
      of(game).observe(at(state), zeroed(out, size));
    }
  }

  [[gnu::flatten]] static void observe_bits(const void* game, const void* state, uint64_t* out) {
    Bits bits(out, self(game).observation_size_);
    of(game).observe(at(state), bits);
    bits.finish();
  }

  static auto whole_key([[maybe_unused]] const void* game, const void* state) {
    if constexpr (requires { &G::key; }) {
      return of(game).key(at(state));
    } else {
      return at(state);
    }
  }

  static uint64_t key(const void* game, const void* state) {
    const auto whole = whole_key(game, state);
    if constexpr (requires { &G::key; } && std::convertible_to<decltype(whole), uint64_t>) {
      return whole;
    } else {
      return hash_bytes(bytes_without_padding(whole));
    }
  }

  static bool has_same_key(const void* game, const void* state, const void* other) {
    return bytes_without_padding(whole_key(game, state)) ==
           bytes_without_padding(whole_key(game, other));
  }

  static void roll_out(const void* game, const void* state, Random* random, Action* scratch,
                       float* returns) {
    const Spec& spec = self(game).spec_;
    Random local = *random;  // a copy stays in a register
    rollout(of(game), spec, at(state), local, scratch, std::span(returns, spec.num_players));
    *random = local;
  }

  static void symmetry(const void* game, int index, const int32_t** observation,
                       const int32_t** actions) {
    *observation = self(game).symmetries_[index].observation.data();
    *actions = self(game).symmetries_[index].actions.data();
  }

  G game_;
  Spec spec_;
  size_t observation_size_;
  std::vector<Symmetry> symmetries_;
};

}  // namespace detail

template <GameRules G>
inline constexpr GameTable kGameTable = detail::Exported<G>::table();

}  // namespace pymcts

#ifdef _WIN32
#define PYMCTS_EXPORT __declspec(dllexport)
#else
#define PYMCTS_EXPORT __attribute__((visibility("default")))
#endif

// A table of its own: the loader would merge the kGameTable of two plug-ins that share a name.
#define PYMCTS_EXPORT_GAME(Game)                                          \
  extern "C" PYMCTS_EXPORT const pymcts::GameTable* pymcts_game_table() { \
    static constexpr pymcts::GameTable kTable = pymcts::kGameTable<Game>; \
    return &kTable;                                                       \
  }
