// The table through which the engine calls a native game, built in or plugged in. Only C types
// cross it, so a plug-in may use another standard library; exceptions pass through, though.
#pragma once

#include <cstdint>

namespace pymcts {

// A new version only adds entries at the end of GameTable, so that older plug-ins keep working.
// Nothing else in this file may change, nor may the numbers that Random draws.
inline constexpr uint32_t kTableVersion = 4;
inline constexpr uint32_t kOldestTableVersion = 3;  // that is still read

// What `arrive` returns, in place of a seat, when the game is over.
inline constexpr int kTerminal = -2;

// A rollout that has not ended after this many plies is cut off, and gives the rewards so far.
inline constexpr int kMaxRolloutPlies = 10'000;

struct GameInfo {
  int32_t num_players, num_actions, state_size, num_symmetries;
  int32_t rank;
  const int32_t* observation_shape;
  bool bounded, zero_sum, step_rewards;
  float low, high;
  double discount;
};

// The game fills in the numbers, and sends each text of its GridSpec to the target of that name.
struct GridInfo {
  int32_t rows, columns;
  bool hexagonal;
  void *pieces, *neutral, *row_names, *column_names;
};

class Random;  // one uint64_t

using TextSink = void (*)(void* target, const char* text);
using OutcomeSink = void (*)(void* target, int outcome, double probability);

// `game` is what `create` returned. Optional entries are null when the game lacks them.
struct GameTable {
  uint32_t version;  // first in every version

  // `options` holds `count` pairs of name and value.
  void* (*create)(const char* const* options, int count, GameInfo* info);
  void (*destroy)(void* game);

  void (*initial_state)(const void* game, void* out);
  void (*next_state)(const void* game, const void* state, int action, void* out);
  // The mover, kChance or kTerminal. Writes the rewards if the game is over or has step rewards.
  int (*arrive)(const void* game, const void* state, float* rewards);
  int (*player)(const void* game, const void* state);
  void (*rewards)(const void* game, const void* state, float* out);
  int (*legal_actions)(const void* game, const void* state, uint16_t* out);
  void (*observe)(const void* game, const void* state, float* out);
  uint64_t (*key)(const void* game, const void* state);
  // Plays on at random from an unfinished state, and writes each seat's discounted return.
  void (*rollout)(const void* game, const void* state, Random* random, uint16_t* scratch,
                  float* returns);
  void (*symmetry)(const void* game, int index, const int32_t** observation,
                   const int32_t** actions);

  // Optional.
  void (*chance_outcomes)(const void* game, const void* state, OutcomeSink sink, void* target);
  int (*winning_action)(const void* game, const void* state);
  void (*render)(const void* game, const void* state, TextSink sink, void* target);
  void (*action_name)(const void* game, const void* state, int action, TextSink sink, void* target);

  // Optional, since version 2.
  void (*grid_spec)(const void* game, TextSink sink, GridInfo* info);
  void (*grid_cells)(const void* game, const void* state, TextSink sink, void* target);
  void (*action_cells)(const void* game, const void* state, int action, int32_t* from, int32_t* to);

  // Since version 3: whether two states have equal keys, where `key` gives only their hashes.
  bool (*has_same_key)(const void* game, const void* state, const void* other);

  // Optional, since version 4. The observation's bits begin with the lowest of the first word.
  void (*observe_bits)(const void* game, const void* state, uint64_t* out);
  void (*parse_state)(const void* game, const char* text, void* out);
  void (*state_text)(const void* game, const void* state, TextSink sink, void* target);
};

}  // namespace pymcts
