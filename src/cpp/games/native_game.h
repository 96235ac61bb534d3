#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "search/game.h"

namespace pymcts {

// A game behind a GameTable, which must outlive it.
class NativeGame final : public Game {
 public:
  static std::shared_ptr<NativeGame> create(const GameTable& given,
                                            const std::map<std::string, std::string>& options);

  void initial_state(void* out) const override { table_.initial_state(self(), out); }
  void next_state(const void* state, int action, void* out) const override {
    table_.next_state(self(), state, action, out);
  }
  void observe(const void* state, float* out) const override { table_.observe(self(), state, out); }
  void observe_bits(const void* state, uint64_t* out) const override {
    table_.observe_bits(self(), state, out);
  }
  uint64_t key(const void* state) const override { return table_.key(self(), state); }
  bool has_same_key(const void* state, const void* other) const override {
    return table_.has_same_key(self(), state, other);
  }
  int winning_action(const void* state) const override {
    return traits.looks_ahead ? table_.winning_action(self(), state) : -1;
  }
  bool has_chance() const { return table_.chance_outcomes != nullptr; }

  // For callers outside the search, which see the game's answers unchecked. An optional answer is
  // empty when the game lacks that member.
  int player(const void* state) const { return table_.player(self(), state); }
  void rewards(const void* state, float* out) const { table_.rewards(self(), state, out); }
  std::optional<std::string> render(const void* state) const;
  std::optional<std::string> action_name(const void* state, int action) const;
  bool has_text() const { return table_.parse_state != nullptr; }
  // These two only if it `has_text`.
  void parse_state(const std::string& text, void* out) const;
  std::string state_text(const void* state) const;
  std::optional<GridSpec> grid_spec() const;
  std::optional<std::string> grid_cells(const void* state) const;
  std::optional<ActionCells> action_cells(const void* state, int action) const;

  int raw_arrive(const void* state, float* rewards) const override {
    return table_.arrive(self(), state, rewards);
  }
  int raw_legal_actions(const void* state, Action* out) const override {
    return table_.legal_actions(self(), state, out);
  }
  void raw_chance_outcomes(const void* state, OutcomeSink sink, void* target) const override;
  bool raw_rollout(const void* state, Random& random, Action* scratch,
                   float* returns) const override;

 private:
  using Instance = std::unique_ptr<void, void (*)(void*)>;

  NativeGame(const GameTable& table, Instance instance, const GameInfo& info);
  const void* self() const { return instance_.get(); }

  GameTable table_;
  Instance instance_;
};

}  // namespace pymcts
