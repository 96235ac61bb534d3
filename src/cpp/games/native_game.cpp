#include "games/native_game.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

namespace pymcts {
namespace {

Spec read_spec(const GameInfo& info) {
  return {.num_players = info.num_players,
          .num_actions = info.num_actions,
          .observation_shape = {info.observation_shape, info.observation_shape + info.rank},
          .value_range = info.bounded ? std::optional(Range{info.low, info.high}) : std::nullopt,
          .zero_sum = info.zero_sum,
          .step_rewards = info.step_rewards,
          .discount = info.discount};
}

std::vector<Symmetry> read_symmetries(const GameTable& table, const void* game,
                                      const GameInfo& info) {
  size_t size = 1;
  for (const int extent : std::span(info.observation_shape, info.rank)) size *= extent;
  std::vector<Symmetry> symmetries;
  for (int index = 0; index < info.num_symmetries; ++index) {
    const int32_t *observation = nullptr, *actions = nullptr;
    table.symmetry(game, index, &observation, &actions);
    symmetries.push_back(
        {{observation, observation + size}, {actions, actions + info.num_actions}});
  }
  return symmetries;
}

void keep_text(void* target, const char* text) {
  *static_cast<std::optional<std::string>*>(target) = text;
}

}  // namespace

std::shared_ptr<NativeGame> NativeGame::create(const GameTable& given,
                                               const std::map<std::string, std::string>& options) {
  if (given.version < kOldestTableVersion || given.version > kTableVersion) {
    throw GameError("the game was built for table version " + std::to_string(given.version) +
                    ", but this pymcts has version " + std::to_string(kTableVersion));
  }
  GameTable table{};  // An older one ends sooner.
  std::memcpy(&table, &given, given.version < 4 ? offsetof(GameTable, observe_bits) : sizeof table);
  std::vector<const char*> pairs;
  for (const auto& [name, value] : options)
    pairs.insert(pairs.end(), {name.c_str(), value.c_str()});
  GameInfo info{};
  Instance instance(table.create(pairs.data(), static_cast<int>(options.size()), &info),
                    table.destroy);
  return std::shared_ptr<NativeGame>(new NativeGame(table, std::move(instance), info));
}

NativeGame::NativeGame(const GameTable& table, Instance instance, const GameInfo& info)
    : Game(read_spec(info), read_symmetries(table, instance.get(), info),
           {.state_size = static_cast<size_t>(info.state_size),
            .looks_ahead = table.winning_action != nullptr,
            .has_bits = table.observe_bits != nullptr}),
      table_(table),
      instance_(std::move(instance)) {}

void NativeGame::raw_chance_outcomes(const void* state, OutcomeSink sink, void* target) const {
  if (table_.chance_outcomes == nullptr) throw GameError("the game has no chance_outcomes method");
  table_.chance_outcomes(self(), state, sink, target);
}

// The table does not say whether a rollout was cut off, so this works it out. Each ply draws one
// random number, which shows whether the limit was reached. Even then, a game without step rewards
// has ended if it gave a reward.
bool NativeGame::raw_rollout(const void* state, Random& random, Action* scratch,
                             float* returns) const {
  const Random before = random;
  table_.rollout(self(), state, &random, scratch, returns);
  if (!random.follows(before, kMaxRolloutPlies)) return true;
  const auto pays = [](float reward) { return reward != 0; };
  return !spec.step_rewards && std::any_of(returns, returns + spec.num_players, pays);
}

std::optional<std::string> NativeGame::render(const void* state) const {
  std::optional<std::string> text;
  if (table_.render != nullptr) table_.render(self(), state, keep_text, &text);
  return text;
}

std::optional<std::string> NativeGame::action_name(const void* state, int action) const {
  std::optional<std::string> text;
  if (table_.action_name != nullptr) table_.action_name(self(), state, action, keep_text, &text);
  return text;
}

void NativeGame::parse_state(const std::string& text, void* out) const {
  if (text.find('\0') != std::string::npos) throw std::invalid_argument("a position holds no NUL");
  table_.parse_state(self(), text.c_str(), out);
}

std::string NativeGame::state_text(const void* state) const {
  std::optional<std::string> text;
  table_.state_text(self(), state, keep_text, &text);
  return text.value_or("");
}

std::optional<GridSpec> NativeGame::grid_spec() const {
  if (table_.grid_spec == nullptr) return std::nullopt;
  using Texts = std::vector<std::string>;
  Texts pieces, neutral, row_names, column_names;
  GridInfo info{0, 0, false, &pieces, &neutral, &row_names, &column_names};
  const TextSink append = [](void* target, const char* text) {
    static_cast<Texts*>(target)->emplace_back(text);
  };
  table_.grid_spec(self(), append, &info);
  return GridSpec{.rows = info.rows,
                  .columns = info.columns,
                  .pieces = pieces,
                  .neutral = neutral.at(0),
                  .hexagonal = info.hexagonal,
                  .row_names = row_names,
                  .column_names = column_names.at(0)};
}

std::optional<std::string> NativeGame::grid_cells(const void* state) const {
  std::optional<std::string> text;
  if (table_.grid_cells != nullptr) table_.grid_cells(self(), state, keep_text, &text);
  return text;
}

std::optional<ActionCells> NativeGame::action_cells(const void* state, int action) const {
  if (table_.action_cells == nullptr) return std::nullopt;
  ActionCells cells;
  table_.action_cells(self(), state, action, &cells.from, &cells.to);
  return cells;
}

}  // namespace pymcts
