// The scheduler: threads, the cache, errors, `stop` and `snapshot`.
#include <algorithm>
#include <latch>
#include <limits>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "backends/rollout.h"
#include "backends/uniform.h"
#include "fakes.h"

namespace pymcts {
namespace {

struct Setup {
  BackendPointer backend;
  SchedulerSettings scheduling;
};

// One for each way in which the scheduler can bring leaves to a backend.
std::vector<Setup> every_mode(const GamePointer& game) {
  const SchedulerSettings plain{.batch_size = 8, .threads = 3};
  return {
      {std::make_shared<UniformBackend>(*game), plain},
      {std::make_shared<RolloutBackend>(*game, 1), plain},
      {std::make_shared<NativeNet>(*game, false), plain},
      {callback(game), plain},
      {callback(game), {.batch_size = 8, .threads = 3, .pipeline = true}},
      {callback(game), {.batch_size = 8, .threads = 3, .pipeline = true, .caller_sleeps = true}}};
}

TEST(threads_change_nothing) {
  const std::vector games{
      builtin("tictactoe"),
      builtin("connect4"),
      builtin("gomoku", {{"width", "20"}, {"height", "3"}, {"planes", "flipped"}}),
      builtin("othello", {{"size", "6"}}),
      builtin("checkers"),
      make_game<Dice>()};
  for (const GamePointer& game : games) {
    const bool canonical = !game->symmetries.empty();
    for (const AnyRule& rule : {AnyRule(Puct()), AnyRule(Uct()), AnyRule(Gumbel())}) {
      for (auto [backend, scheduling] :
           {Setup{callback(game), {.batch_size = 8, .audit = true}},
            Setup{callback(game, canonical), {.batch_size = 8, .pipeline = true}},
            Setup{std::make_shared<RolloutBackend>(*game, 1), {.batch_size = 8}}}) {
        const std::vector<int64_t> alone = play(game, backend, rule, scheduling);
        scheduling.threads = 4;
        expect(play(game, backend, rule, scheduling) == alone);
      }
    }
  }
}

TEST(results_with_transpositions_do_not_depend_on_the_threads) {
  for (const GamePointer& game : {builtin("connect4"), make_game<Dice>()}) {
    for (const AnyRule& rule : {AnyRule(Puct()), AnyRule(Gumbel())}) {
      const std::vector<int64_t> alone = play(game, callback(game), rule, {.batch_size = 8}, true);
      expect(play(game, callback(game), rule, {.batch_size = 8, .threads = 4}, true) == alone);
      expect(play(game, callback(game), rule, {.batch_size = 8}) != alone);
    }
  }
}

TEST(the_last_of_many_games_take_turns_and_so_need_fewer_batches) {
  const GamePointer game = builtin("connect4");
  PlaySettings settings;
  settings.search.simulations = 3;
  settings.search.temperature = 1;
  const auto run = [&](SchedulerSettings scheduling) {
    scheduling.batch_size = 130;  // enough for prefetching
    scheduling.pipeline = true;
    const auto episodes = new_episodes(game, settings, 800);
    Caller caller(game, callback(game), scheduling, {episodes.begin(), episodes.end()}, nullptr);
    int batches = 0;
    while (!caller.scheduler.done()) {
      Batch* batch = caller.scheduler.take();
      if (batch != nullptr) caller.scheduler.give(caller.reply_to(*batch));
      batches += batch != nullptr ? 1 : 0;
    }
    std::vector<std::vector<int>> games;
    games.reserve(episodes.size());
    for (const auto& task : episodes) games.push_back(task->episode.actions);
    return std::pair(games, batches);
  };
  const auto in_order = run({}), in_turns = run({.evens_out = true});
  expect(in_turns.first == in_order.first && in_turns.second < in_order.second);
  expect(run({.threads = 3, .caller_sleeps = true, .evens_out = true}) == in_turns);
}

TEST(each_task_is_reported_once_and_gets_its_whole_budget) {
  const GamePointer game = builtin("connect4");
  for (const auto& [backend, scheduling] : every_mode(game)) {
    std::vector<std::shared_ptr<SearchTask>> tasks(60);  // more than there are slots
    Settings settings;
    for (uint32_t i = 0; i < tasks.size(); ++i) {
      settings.simulations = i % 7;
      tasks[i] = task_of(new_search(game, settings));
    }
    Caller caller(game, backend, scheduling, {tasks.begin(), tasks.end()});
    caller.run();
    for (uint32_t i = 0; i < tasks.size(); ++i) {
      expect(std::ranges::count(caller.scheduler.finished, static_cast<int>(i)) == 1);
      expect(result_of(*tasks[i]).stats.simulations == i % 7);
    }
  }
}

// --- The cache ---

TEST(equal_trees_share_their_rows_and_a_later_one_needs_none) {
  const GamePointer game = builtin("connect4");
  Settings settings;
  settings.simulations = 20;
  const auto new_task = [&] { return task_of(new_search(game, settings)); };
  const auto uncached = new_task(), first = new_task(), twin = new_task(), later = new_task();
  const auto cache = std::make_shared<Cache>(1 << 20);
  Caller(game, callback(game), {}, {uncached}, nullptr).run();
  Caller(game, callback(game), {.batch_size = 2}, {first, twin}, cache).run();
  Caller(game, callback(game), {}, {later}, cache).run();

  expect(result_of(*uncached).stats.evaluations == 21 && result_of(*first).stats.evaluations > 0);
  for (const auto& task : {twin, later}) {
    expect(result_of(*task).stats.evaluations == 0 && result_of(*task).stats.cache_hits == 21);
    expect(are_equal(result_of(*task), result_of(*uncached)));
  }
}

TEST(a_value_in_double_precision_is_never_rounded_by_the_cache) {
  const GamePointer game = builtin("connect4");
  Settings settings;
  settings.simulations = 0;
  const auto cache = std::make_shared<Cache>(4096);
  const std::vector<double> logits(7), values{0.1};
  for (int round = 0; round < 2; ++round) {
    const auto task = task_of(new_search(game, settings));
    Caller caller(game, callback(game), {}, {task}, cache);
    while (caller.scheduler.take() != nullptr) {
      caller.scheduler.give({Reply::Policy::kLogits, std::span(logits), std::span(values)});
    }
    caller.run();
    expect(result_of(*task).value == 0.1);
  }
}

// --- Errors ---

TEST(an_error_on_a_worker_reaches_the_caller) {
  const GamePointer game = make_game<Dice>({{"trap", "9"}});
  Settings settings;
  settings.leaves = 16;
  for (const Setup& setup : every_mode(game)) {
    const auto search = new_search(game, settings);
    const auto run = [&] { run_search(game, setup.backend, search, setup.scheduling); };
    expect(error_of<GameError>(run) == "trap");
    expect_at_rest(search->tree());
  }
}

TEST(a_reply_that_is_refused_can_be_given_again) {
  const GamePointer game = builtin("connect4");
  Settings settings;
  settings.simulations = 20;
  const auto task = task_of(new_search(game, settings));
  Caller caller(game, callback(game), {}, {task});
  Batch& batch = *caller.scheduler.take();
  Reply reply = caller.reply_to(batch);
  const float nan = std::numeric_limits<float>::quiet_NaN();
  reply.values = std::span(&nan, 1);
  const std::string message = error_of<EvaluatorError>([&] { caller.scheduler.check(reply); });
  expect(message.ends_with("in row 0, the root of the search"));
  expect(!error_of<std::logic_error>([&] { caller.scheduler.take(); }).empty());

  caller.answer(batch);
  caller.run();
  expect(are_equal(result_of(*task), run_search(game, callback(game), new_search(game, settings))));
}

// Under ThreadSanitizer, this fails if the caller reads a tree while a worker has it.
TEST(the_caller_can_read_the_paths_of_a_pipelined_batch) {
  const GamePointer game = builtin("connect4");
  Settings settings;
  settings.leaves = 16;
  Caller caller(game, callback(game), {.batch_size = 8, .threads = 2, .pipeline = true},
                {task_of(new_search(game, settings))});
  while (!caller.scheduler.done()) {
    Batch* batch = caller.scheduler.take();
    if (batch == nullptr) continue;
    std::this_thread::yield();
    batch->for_each_waiting([&](const Batch::Part& part, const Batch::Entry& entry) {
      const Leaf& leaf = entry.request->leaf;
      const auto there =
          new_search(game, settings, caller.scheduler.search_of(part).actions_to(leaf));
      expect(game->key(there->root_state()) == game->key(leaf.state.get()));
    });
    caller.answer(*batch);
  }
}

// --- Stopping ---

Settings endless() {
  Settings settings;
  settings.simulations = 1'000'000'000;
  settings.leaves = 16;
  return settings;
}

// Runs until task 0 has made some simulations, and then goes on while another thread stops it.
void run_and_stop(Caller& caller) {
  std::latch under_way(1);
  std::thread stopper([&] {
    under_way.wait();
    caller.scheduler.stop();
  });
  while (caller.scheduler.snapshot(0).value_or(Result{}).stats.simulations < 50) {
    if (Batch* batch = caller.scheduler.take()) caller.answer(*batch);
  }
  under_way.count_down();
  caller.run();
  stopper.join();
}

TEST(another_thread_can_stop_searches_and_their_trees_go_on_later) {
  const GamePointer game = builtin("connect4");
  for (const auto& [backend, scheduling] : every_mode(game)) {
    for (const size_t count : {1, 3}) {
      std::vector<std::shared_ptr<Search>> searches;
      std::vector<std::shared_ptr<SearchTask>> tasks;
      while (tasks.size() < count) {
        tasks.push_back(task_of(searches.emplace_back(new_search(game, endless()))));
      }
      Caller caller(game, backend, scheduling, {tasks.begin(), tasks.end()});
      run_and_stop(caller);
      expect(caller.scheduler.finished.size() == count);
      for (const auto& task : tasks) expect(result_of(*task).stop == Stop::kAsked);
      for (const auto& search : searches) expect_at_rest(search->tree());

      Settings settings;
      settings.simulations = 20;
      searches[0]->configure(settings);
      expect(run_search(game, backend, searches[0], scheduling).stop == Stop::kSimulations);
    }
  }
}

TEST(a_search_that_is_stopped_before_it_begins_still_gives_a_move) {
  const GamePointer game = builtin("connect4");
  for (const auto& [backend, scheduling] : every_mode(game)) {
    const auto task = task_of(new_search(game, endless()));
    Caller caller(game, backend, scheduling, {task});
    caller.scheduler.stop();
    caller.run();
    const Result result = result_of(*task);
    expect(result.stop == Stop::kAsked && result.policy[result.action] > 0);
    expect(result.stats.simulations <= 16);  // without batches, the stop is seen after one wave
  }
}

TEST(stopped_episodes_are_not_reported_and_no_more_begin) {
  const GamePointer game = builtin("connect4");
  PlaySettings settings;
  settings.search = endless();
  for (const auto& [backend, scheduling] : every_mode(game)) {
    const auto episodes = new_episodes(game, settings, 100);
    episodes.back()->position.slot = -1;  // until it gets one
    Caller caller(game, backend, scheduling, {episodes.begin(), episodes.end()});
    run_and_stop(caller);
    expect(caller.scheduler.finished.empty() && episodes.back()->position.slot == -1);
  }
}

// --- Snapshots ---

TEST(snapshots_change_nothing) {
  const GamePointer game = builtin("connect4");
  Settings settings;
  settings.simulations = 200;
  settings.leaves = 16;
  settings.temperature = 1;
  settings.noise = Dirichlet{};
  for (const AnyRule& rule : {AnyRule(Puct()), AnyRule(Gumbel())}) {
    settings.rule = rule;
    for (const auto& [backend, scheduling] : every_mode(game)) {
      const auto undisturbed = new_search(game, settings), watched = new_search(game, settings);
      const Result expected = run_search(game, backend, undisturbed, scheduling);
      const auto task = task_of(watched);
      Caller caller(game, backend, scheduling, {task});
      uint64_t simulations = 0;
      const auto look = [&] {
        const std::optional<Result> snapshot = caller.scheduler.snapshot(0);
        if (!snapshot) return;
        expect(snapshot->stats.simulations >= simulations);
        simulations = snapshot->stats.simulations;
        expect(!snapshot->stop || simulations == settings.simulations);
      };
      for (; !caller.scheduler.done(); look()) {
        Batch* batch = caller.scheduler.take();
        look();  // while leaves are pending
        if (batch != nullptr) caller.answer(*batch);
      }
      expect(simulations > 0 || backend->traits.mode != Backend::Mode::kBatchesInCaller);
      expect(are_equal(result_of(*task), expected));
      expect(watched->random().next() == undisturbed->random().next());
    }
  }
}

TEST(only_a_running_search_with_an_evaluated_root_has_a_snapshot) {
  const GamePointer game = builtin("connect4");
  Settings settings;
  settings.simulations = 5;
  Caller caller(game, callback(game), {},
                {task_of(new_search(game, settings)), task_of(new_search(game, settings))});
  Scheduler& scheduler = caller.scheduler;
  expect(!scheduler.snapshot(0) && !scheduler.snapshot(-1));
  Batch& root = *scheduler.take();
  expect(!scheduler.snapshot(0));
  caller.answer(root);
  expect(scheduler.snapshot(0) && !scheduler.snapshot(1) && !scheduler.snapshot(2));
  caller.run();
  expect(!scheduler.snapshot(0));
}

}  // namespace
}  // namespace pymcts
