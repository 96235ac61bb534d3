// Getting leaves out of the trees, and answers back into them.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <string>
#include <utility>

#include "engine/engine.h"

namespace pymcts {
namespace {

// How long a tree that needs no batch runs before its thread looks up.
constexpr std::chrono::milliseconds kTimeSlice(2);

// With batches the limit must not depend on timing. It ends a long run of cached or finished
// leaves, which would keep the batch waiting.
constexpr int kWavesPerFill = 256;

// While a leaf waits, virtual loss sends descents elsewhere. If those are cached or finished they
// end at once, and without this limit they would go on until the budget was spent.
constexpr int kDescentsPerWaitingLeaf = 3;

// Each collision turns later descents away, but a tree with few open lines only collides again.
constexpr int kMaxCollisions = 1024;

std::string describe(const Search& search, const Leaf& leaf) {
  if (leaf.path.empty()) return "the root of the search";
  std::string text = "the position after the actions";
  for (const int action : search.actions_to(leaf)) text += ' ' + std::to_string(action);
  return text + " from the root";
}

bool usable(std::span<const float> logits) { return all_below_infinity(logits); }

bool usable(std::span<const double> probabilities) {
  return std::ranges::all_of(probabilities, [](double p) { return p < 1e30; });
}

template <class Real>
bool all_finite(std::span<const Real> values) {
  return std::ranges::all_of(values, [](Real value) { return std::abs(value) < Real{3e38F}; });
}

}  // namespace

void Engine::fill(Batch& batch, Batch::Part& part) {
  Slot& slot = slots_[part.slot];
  const auto deadline = batched_ ? Clock::time_point::max() : Clock::now() + kTimeSlice;
  int place = part.first;
  for (Batch::Request& request : batch.requests(part)) request.place = place++;

  for (int waves = 0, work = 0, hurried = 0; part.waiting < part.capacity; ++waves) {
    while (slot.search == nullptr || slot.search->done()) {
      slot.search = nullptr;  // so that `close` never finds a freed one
      slot.search = slot.task->next();
      part.over = slot.search == nullptr;
      if (part.over) return;
    }
    if (batched_ && waves == kWavesPerFill) return;
    const int descents = run_wave(batch, part, *slot.search);
    work += descents;
    // The clock costs as much as a tenth of a simulation.
    if (batched_ || work >= 16 || !game_->traits.native) {
      work = 0;
      slot.search->check_time();
      if (!batched_ && Clock::now() > deadline) return;
    }
    if (part.waiting > 0) hurried += descents;
    if (hurried > kDescentsPerWaitingLeaf * part.waiting) return;
    if (descents == 0 && !slot.search->done()) return;
  }
}

// Descends until the tree or the part is full, and examines those leaves, in parallel if the
// workers have nothing else. Leaves that need no evaluator are backed up at once. Returns the
// number of descents that did not collide.
int Engine::run_wave(Batch& batch, Batch::Part& part, Search& search) {
  using Descent = Search::Descent;
  const std::span free = batch.requests(part).subspan(part.waiting);
  const auto leaf_of = [&](const Batch::Request& request) -> Leaf& {
    return batch.queries[request.place].leaf;
  };

  const int most = std::min(static_cast<int>(free.size()), search.room());
  int count = 0, descents = 0;
  for (int collisions = 0; descents < most && collisions < std::min(most, kMaxCollisions);) {
    const Descent descent = search.descend(leaf_of(free[count]));
    ++(descent == Descent::kCollision ? collisions : descents);
    if (descent == Descent::kLeaf) ++count;
    if (descent == Descent::kFinished && search.room() <= 0) break;
  }

  if (batch.parts.size() == 1) {
    workers_.for_each(count, [&](int i) { examine(batch, free[i], search); });
  } else {
    for (int i = 0; i < count; ++i) examine(batch, free[i], search);
  }

  for (Batch::Request& request : free.first(count)) {
    const Leaf& leaf = leaf_of(request);
    for (Descent descent = Descent::kLeaf; descent == Descent::kLeaf;) {
      if (request.record_size > 0) {
        batch.queries[request.place].serial = slots_[part.slot].leaves_sent++;
        std::swap(request, batch.requests(part)[part.waiting++]);
        break;
      }
      if (leaf.kind == Leaf::Kind::kOpen) {
        ++(settings_.evaluator == Evaluator::kBatches ? search.stats.cache_hits
                                                      : search.stats.evaluations);
      }
      descent = search.finish(leaf_of(request));
      if (descent == Descent::kLeaf) examine(batch, request, search);
    }
  }
  search.forget_collisions();
  return descents;
}

// Leaves `request.record_size` at 0 unless the leaf has to wait for the evaluator.
void Engine::examine(Batch& batch, Batch::Request& request, const Search& search) {
  Query& query = batch.queries[request.place];
  request.record_size = 0;
  search.examine(query.leaf);
  if (query.leaf.kind != Leaf::Kind::kOpen) return;
  if (settings_.evaluator != Evaluator::kBatches) {
    if (!batched_) return evaluate_natively(query.leaf);
    request.record_size = 1;
    return;
  }

  float* observation = batch.observation(request.place);
  query.encode(search, observation, settings_.canonical);
  if (settings_.audit) query.audited = query.checksum(observation);
  if (cache_) {
    request.key = query.hash(observation);
    if (const float* record = cache_->find(request.key, query.record_size())) {
      return query.read_record(record);
    }
  }
  request.record_size = static_cast<uint32_t>(query.record_size());
}

void Engine::evaluate_natively(Leaf& leaf) {
  const Spec& spec = game_->spec;
  const std::span returns = std::span(leaf.returns).first(spec.num_players);
  std::ranges::fill(returns, 0);
  if (settings_.evaluator == Evaluator::kUniform) {
    leaf.unfinished = Unfinished::kEven;
    leaf.unfinished_share = 1;
    return;
  }
  leaf.reserve_moves(spec.num_actions);
  Random random(leaf.seed);
  std::array<float, kMaxPlayers> outcome{};
  int cut_off = 0;
  for (int rollout = 0; rollout < settings_.rollouts; ++rollout) {
    if (!game_->rollout(leaf.state.get(), random, leaf.actions.data(), outcome.data())) ++cut_off;
    for (size_t seat = 0; seat < returns.size(); ++seat) returns[seat] += outcome[seat];
  }
  for (double& value : returns) value /= settings_.rollouts;
  if (cut_off > 0) has_cut_off_rollouts_ = true;
  if (spec.step_rewards) return;  // a game that is cut off is judged by what it has paid
  leaf.unfinished = Unfinished::kCutOff;
  leaf.unfinished_share = static_cast<double>(cut_off) / settings_.rollouts;
}

void Engine::roll_out(int lane) {
  Batch& batch = batches_[lane];
  const std::span requests = batch.waiting(batch.parts.front());
  workers_.for_each(1 + batch.rows, [&](int i) {
    if (i == 0) return refill(1 - lane);
    evaluate_natively(batch.queries[requests[i - 1].place].leaf);
  });
}

void Engine::deliver_rollouts(int lane) {
  Batch& batch = batches_[lane];
  Search& search = *slots_.front().search;
  for (const Batch::Request& request : batch.waiting(batch.parts.front())) {
    ++search.stats.evaluations;
    search.finish(batch.queries[request.place].leaf);
  }
  search.check_time();
  tenancies_.front().waiting[lane] = false;
}

template <class Real>
void Engine::check(Reply<Real> reply) {
  Batch& batch = batches_[taken_];
  const size_t actions = game_->spec.num_actions, values = game_->value_size;
  const auto fault = [&](size_t row, size_t rows) -> const char* {
    if (!all_finite(std::span(reply.values + row * values, rows * values))) return "value";
    return usable(std::span(reply.policies + row * actions, rows * actions)) ? nullptr : "policy";
  };
  if (fault(0, batch.rows) == nullptr) return;

  workers_.join();  // describing a leaf reads its tree
  for (const Batch::Part& part : batch.parts) {
    for (const Batch::Request& request : batch.waiting(part)) {
      const char* what = fault(request.row, 1);
      if (what == nullptr) continue;
      throw EvaluatorError("the evaluator gave a " + std::string(what) +
                           " that is NaN or infinite in row " + std::to_string(request.row) + ", " +
                           describe(*slots_[part.slot].search, batch.queries[request.place].leaf));
    }
  }
}

template <class Real>
void Engine::deliver(int lane, Reply<Real> reply) {
  Batch& batch = batches_[lane];
  if (cache_) cache_->begin_batch();
  for (const Batch::Part& part : batch.parts) {
    tenancies_[part.slot].waiting[lane] = false;
    if (!cache_ || !std::is_same_v<Real, float>) continue;
    for (Batch::Request& request : batch.waiting(part)) {
      request.record = request.merged ? nullptr : cache_->reserve(request.key, request.record_size);
    }
  }
  try {
    for_each_part(batch, [&](const Batch::Part& part) {
      if (part.waiting == 0) return;
      Slot& slot = slots_[part.slot];
      for (const Batch::Request& request : batch.waiting(part)) answer(batch, request, slot, reply);
      slot.search->check_time();
    });
  } catch (...) {
    if (cache_) cache_->clear();  // some records are reserved, but not written
    throw;
  }
  batch.clear();
}

template <class Real>
void Engine::answer(Batch& batch, const Batch::Request& request, Slot& slot, Reply<Real> reply) {
  Query& query = batch.queries[request.place];
  Search& search = *slot.search;
  const size_t row = request.row;
  const Real* policy = reply.policies + row * game_->spec.num_actions;
  const Real* values = reply.values + row * game_->value_size;
  query.read_values(values);
  bool possible = false;
  if constexpr (std::is_same_v<Real, float>) {
    possible = query.read_logits(policy);
    if (request.record != nullptr) query.write_record(values, request.record);
  } else {
    possible = query.read_probabilities(policy);
  }
  if (!possible) {
    throw EvaluatorError("the evaluator ruled out every legal action in " +
                         describe(search, query.leaf));
  }
  if (settings_.audit) {
    Event& event = slot.log.emplace_back(slot.task->place);
    event.kind = Event::Kind::kAnswered;
    event.leaf = query.serial;
    event.value = query.leaf.returns[query.leaf.player];
  }
  ++(request.merged ? search.stats.cache_hits : search.stats.evaluations);
  search.finish(query.leaf);
}

template void Engine::check(Reply<float>);
template void Engine::check(Reply<double>);
template void Engine::deliver(int, Reply<float>);
template void Engine::deliver(int, Reply<double>);

}  // namespace pymcts
