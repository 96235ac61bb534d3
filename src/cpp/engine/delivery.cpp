// The scheduler's way from the backend to the trees: a reply is checked, read and backed up.
#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "engine/scheduler.h"

namespace pymcts {
namespace {

std::string describe(const Search& search, const Leaf& leaf) {
  if (leaf.path.empty()) return "the root of the search";
  std::string text = "the position after the actions";
  for (const int action : search.actions_to(leaf)) text += ' ' + std::to_string(action);
  return text + " from the root";
}

// A policy may be minus infinity.
bool is_policy(std::span<const float> numbers) { return all_below_infinity(numbers); }
bool is_policy(std::span<const double> numbers) {
  return std::ranges::all_of(numbers, [](double number) { return number < 1e30; });
}

template <class Real>
bool is_finite(std::span<const Real> numbers) {
  return std::ranges::all_of(numbers, [](Real number) { return std::abs(number) < Real{3e38F}; });
}

// What is not finite in these rows of a reply, or null.
const char* fault(const Reply& reply, size_t first, size_t end, size_t actions) {
  const auto finite = [&](auto all) {
    return is_finite(
        all.subspan(first * reply.values_per_row, (end - first) * reply.values_per_row));
  };
  const auto policy = [&](auto all) {
    const size_t start = reply.start(first, actions);
    return is_policy(all.subspan(start, reply.start(end, actions) - start));
  };
  if (!std::visit(finite, reply.values)) return "value";
  return std::visit(policy, reply.policies) ? nullptr : "policy";
}

}  // namespace

void Scheduler::check(Batch& batch, const Reply& reply) {
  const size_t actions = game_->spec.num_actions;
  if (fault(reply, 0, batch.rows, actions) == nullptr) return;
  batch.for_each_waiting([&](const Batch::Part& part, const Batch::Entry& entry) {
    const char* what = fault(reply, entry.row, entry.row + 1, actions);
    if (what == nullptr) return;
    throw EvaluatorError("the evaluator gave a " + std::string(what) +
                         " that is NaN or infinite in row " + std::to_string(entry.row) + ", " +
                         describe(*slots_[part.slot].search, entry.request->leaf));
  });
}

// Reserves room in the cache, in order. Then the leaves take their answers, in parallel.
void Scheduler::deliver(Batch& batch) {
  const Reply& reply = batch.reply;
  for (const Batch::Part& part : batch.parts) statuses_[part.slot].waits_in[number(batch)] = false;
  if (cache_) {
    // A record holds floats, and cannot say that a probability has closed a move.
    const bool fits = reply.policy == Reply::Policy::kLogits &&
                      std::holds_alternative<std::span<const float>>(reply.values);
    cache_->begin_batch();
    batch.for_each_waiting([&](const Batch::Part& /*part*/, Batch::Entry& entry) {
      entry.record =
          fits && !entry.merged ? cache_->reserve(entry.key, entry.record_size) : nullptr;
    });
  }
  try {
    for_each_block(batch, [&](std::span<Batch::Part> parts) {
      if (reply.values_per_row > 0) read(batch, parts);
      for (const Batch::Part& part : parts) answer(batch, part);
    });
  } catch (...) {
    if (cache_) cache_->clear();  // some records are reserved, but not written
    // Threads meet faults in any order, so report the first one in the batch.
    if (reply.values_per_row > 0) check(batch, reply);
    throw;
  }
  batch.clear();
}

// Checks a share of the reply's rows, and brings their own rows into these parts' leaves.
void Scheduler::read(Batch& batch, std::span<const Batch::Part> parts) {
  const auto row_at = [&](const Batch::Part* part) {
    return static_cast<size_t>(part - batch.parts.data()) * batch.rows / batch.parts.size();
  };
  if (fault(batch.reply, row_at(parts.data()), row_at(parts.data() + parts.size()),
            game_->spec.num_actions)) {
    throw EvaluatorError("a number is not finite");  // `deliver` goes on to say which.
  }
  constexpr size_t kAhead = 4;
  const auto first_entry = [&](size_t index) { return &batch.entries(parts[index]).front(); };
  for (size_t index = 0; index < parts.size(); ++index) {
    if (index + 2 * kAhead < parts.size())
      first_entry(index + 2 * kAhead)->request->prefetch_members();
    if (index + kAhead < parts.size() && parts[index + kAhead].waiting > 0) {
      const Batch::Entry* entry = first_entry(index + kAhead);
      entry->request->prefetch_arrays();
      prefetch_lines<1>(&slots_[parts[index + kAhead].slot]);
      if (entry->record != nullptr) prefetch<4>(entry->record, entry->record_size);
    }
    for (const Batch::Entry& entry : batch.waiting(parts[index])) {
      backend_->read(batch.reply, entry.row, *entry.request);
    }
  }
}

void Scheduler::answer(Batch& batch, const Batch::Part& part) {
  const Reply& reply = batch.reply;
  Slot& slot = slots_[part.slot];
  back_up(slot);  // It may have answers from the other batch.
  Request** last = &slot.answered;
  for (const Batch::Entry& entry : batch.waiting(part)) {
    Request& request = *entry.request;
    if (reply.values_per_row > 0 && !request.make_priors(reply)) {
      throw EvaluatorError("the evaluator ruled out every legal action in " +
                           describe(*slot.search, request.leaf));
    }
    if (entry.record != nullptr) request.write_record(entry.record);
    if (settings_.audit && in_caller_) {
      Event& event = slot.log.emplace_back(slot.task->position);
      event.kind = Event::Kind::kAnswered;
      event.leaf = request.serial;
      event.value = request.leaf.returns[request.leaf.player];
    }
    request.was_merged = entry.merged;
    request.next_answered = nullptr;
    *std::exchange(last, &request.next_answered) = &request;
  }
  if (batch.parts.size() == 1) back_up(slot);  // Its caller may look at the tree between batches.
}

void Scheduler::back_up(Slot& slot) {
  if (slot.answered == nullptr) return;
  Search& search = *slot.search;
  for (Request* request = std::exchange(slot.answered, nullptr); request != nullptr;
       request = request->next_answered) {
    ++(request->was_merged ? search.stats.cache_hits : search.stats.evaluations);
    search.finish(request->leaf);
  }
  check_limits(search);
}

}  // namespace pymcts
