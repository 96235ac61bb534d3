#include "python_game.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>

#include "pymcts/rollout.h"

namespace pymcts {
namespace {

[[noreturn]] void refuse(const char* method, py::handle given, const std::string& wanted) {
  const auto shown = py::module_::import("reprlib").attr("repr")(given).cast<std::string>();
  throw GameError(std::string(method) + " gave " + shown + ", not " + wanted);
}

int whole_number(const char* method, py::handle given) {
  if (PyIndex_Check(given.ptr()) == 0 || PyBool_Check(given.ptr())) {
    refuse(method, given, "a whole number");
  }
  const Py_ssize_t number = PyNumber_AsSsize_t(given.ptr(), nullptr);
  if (number == -1 && PyErr_Occurred() != nullptr) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw py::error_already_set();
    PyErr_Clear();  // an array claims to be an index, whatever it holds
    refuse(method, given, "a whole number; for the indices of a mask, use np.flatnonzero(mask)");
  }
  if (!std::in_range<int>(number)) refuse(method, given, "a number of a usable size");
  return static_cast<int>(number);
}

py::iterable items(const char* method, const py::object& given) {
  if (!py::isinstance<py::iterable>(given)) refuse(method, given, "a sequence");
  return given;
}

Array<float> numbers(const char* method, const py::object& given) {
  auto array = Array<float>::ensure(given);
  if (!array || given.is_none()) refuse(method, given, "an array of numbers");
  return array;
}

uint64_t hash_of(const char* method, py::handle given, const char* advice) {
  try {
    return py::hash(given);
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    refuse(method, given, std::string("something hashable") + advice);
  }
}

// A string as a template argument.
template <size_t kSize>
struct Name {
  // NOLINTNEXTLINE(misc-explicit-constructor): a literal must convert
  constexpr Name(const char (&name)[kSize]) { std::copy_n(name, kSize, text.begin()); }
  std::array<char, kSize> text{};
};

}  // namespace

class PythonGame::Rules {
 public:
  using State = py::object;
  using PythonRules = Rules;

  explicit Rules(const PythonGame& game) : game_(game.game_()), core_(game), spec_(game.spec) {}

  const Traits& traits() const { return core_.traits; }

  static State at(const void* state) { return py::reinterpret_borrow<State>(object(state)); }

  State initial_state() const { return game_.attr("initial_state")(); }
  State next_state(const State& state, int action) const {
    return call<"next_state">(state, py::int_(action));
  }
  bool is_terminal(const State& state) const { return py::bool_(call<"is_terminal">(state)); }
  bool is_truncated(const State& state) const { return py::bool_(call<"_is_truncated">(state)); }
  py::object key(const State& state) const { return call<"key">(state); }
  py::object information(const State& state, int seat) const {
    return call<"information">(state, py::int_(seat));
  }
  State resample(const State& state, int seat, uint64_t seed) const {
    return call<"resample">(state, py::int_(seat), core_.new_generator_(seed));
  }
  void play_out(const State& state, uint64_t seed, float* returns) const {
    const py::list given = call<"_pymcts_rollout">(state, py::int_(seed));
    for (int seat = 0; seat < spec_.num_players; ++seat) returns[seat] = given[seat].cast<float>();
  }

  int player(const State& state) const {
    const py::object given = call<"player">(state);
    const int player = whole_number("player", given);
    if (player < kChance || player >= spec_.num_players) {
      refuse("player", given, "a seat from 0 to " + std::to_string(spec_.num_players - 1));
    }
    return player;
  }

  void legal_actions(const State& state, Actions& out) const {
    for (const py::handle action : items("legal_actions", call<"legal_actions">(state))) {
      out.add(whole_number("legal_actions", action));
    }
  }

  void chance_outcomes(const State& state, Outcomes& out) const {
    for (const py::handle given : items("chance_outcomes", call<"chance_outcomes">(state))) {
      std::pair<py::object, double> outcome;
      try {
        outcome = py::cast<decltype(outcome)>(given);
      } catch (const py::cast_error&) {
        refuse("chance_outcomes", given, "(outcome, probability)");
      }
      out.add(whole_number("chance_outcomes", outcome.first), outcome.second);
    }
  }

  int draw_outcome(const State& state, uint64_t seed) const {
    const py::object given = call<"sample_outcome">(state, core_.new_generator_(seed));
    const int outcome = whole_number("sample_outcome", given);
    if (outcome < 0) refuse("sample_outcome", given, "a number from 0 to 2**31 - 1");
    return outcome;
  }

  void rewards(const State& state, std::span<float> out) const {
    const py::object given = call<"rewards">(state);
    const Array<float> array = numbers("rewards", given);
    if (array.ndim() != 1 || array.size() != spec_.num_players) {
      refuse("rewards", given, "a number for each of " + std::to_string(out.size()) + " seats");
    }
    std::copy_n(array.data(), out.size(), out.begin());
  }

  void observe(const State& state, float* out) const {
    const Array<float> array = numbers("observe", call<"observe">(state));
    if (!std::ranges::equal(std::span(array.shape(), array.ndim()), spec_.observation_shape)) {
      const py::str wanted(py::tuple(py::cast(spec_.observation_shape)));
      refuse("observe", array.attr("shape"), "the shape " + std::string(wanted));
    }
    // Otherwise the evaluator would get the blame.
    if (!std::all_of(array.data(), array.data() + array.size(),
                     [](float x) { return std::isfinite(x); })) {
      throw GameError("observe gave a number that is not finite");
    }
    std::copy_n(array.data(), array.size(), out);
  }

 private:
  // Interning each name once, and making no bound method, halves the cost of a call.
  template <Name kName, class... Arguments>
  py::object call(const Arguments&... arguments) const {
    static PyObject* const name = PyUnicode_InternFromString(kName.text.data());
    const std::array stack{game_.ptr(), arguments.ptr()...};
    PyObject* result = PyObject_VectorcallMethod(name, stack.data(), stack.size(), nullptr);
    if (result == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::object>(result);
  }

  py::object game_;
  const PythonGame& core_;
  const Spec& spec_;
};

PythonGame::PythonGame(const py::object& game, Spec spec, std::vector<Symmetry> symmetries,
                       py::object new_generator, Traits traits)
    : Game(std::move(spec), std::move(symmetries),
           {.state_size = sizeof(void*),
            .native = false,
            .draws = traits.draws,
            .is_environment = traits.is_environment,
            .hides = traits.hides}),
      game_(game),
      new_generator_(std::move(new_generator)),
      plays_out_(py::hasattr(game, "_pymcts_rollout")) {}

void PythonGame::initial_state(void* out) const {
  py::object state = Rules(*this).initial_state();
  assign(out, static_cast<const void*>(&state.ptr()));
}

void PythonGame::next_state(const void* state, int action, void* out) const {
  py::object next =
      meter_.measured([&] { return Rules(*this).next_state(Rules::at(state), action); });
  assign(out, static_cast<const void*>(&next.ptr()));
}

int PythonGame::draw_outcome(const void* state, uint64_t seed) const {
  return Rules(*this).draw_outcome(Rules::at(state), seed);
}

void PythonGame::information(const void* state, int seat, void* out) const {
  py::object known = Rules(*this).information(Rules::at(state), seat);
  assign(out, static_cast<const void*>(&known.ptr()));
}

uint64_t PythonGame::hash_information(const void* information) const {
  return hash_of("information", object(information), ", such as a tuple or a string");
}

bool PythonGame::is_same_information(const void* one, const void* other) const {
  return object(one).equal(object(other));
}

void PythonGame::resample(const void* state, int seat, uint64_t seed, void* out) const {
  py::object world = Rules(*this).resample(Rules::at(state), seat, seed);
  if (world.is_none()) refuse("resample", world, "a state");
  assign(out, static_cast<const void*>(&world.ptr()));
}

int PythonGame::truncated_mover(const void* state) const {
  const Rules rules(*this);
  const py::object here = Rules::at(state);
  return traits.is_environment && rules.is_truncated(here) ? rules.player(here) : kTerminal;
}

void PythonGame::observe(const void* state, float* out) const {
  Rules(*this).observe(Rules::at(state), out);
}

uint64_t PythonGame::key(const void* state) const {
  return hash_of(
      "key", Rules(*this).key(Rules::at(state)),
      ". By default it gives the state; write a key method that returns a tuple or bytes");
}

bool PythonGame::has_same_key(const void* state, const void* other) const {
  const Rules rules(*this);
  return rules.key(Rules::at(state)).equal(rules.key(Rules::at(other)));
}

int PythonGame::raw_arrive(const void* state, float* rewards) const {
  const Rules rules(*this);
  const py::object here = Rules::at(state);
  const bool over = rules.is_terminal(here);
  if (over || spec.step_rewards) rules.rewards(here, std::span(rewards, spec.num_players));
  return over ? kTerminal : rules.player(here);
}

int PythonGame::raw_legal_actions(const void* state, Action* out) const {
  Actions actions(out, spec.num_actions);
  Rules(*this).legal_actions(Rules::at(state), actions);
  // A Python game is slow enough to be worth this check; `check_game` makes it for the others.
  std::vector<Action> sorted(out, out + actions.size());
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) {
    throw GameError("legal_actions repeats an action; if it is a mask, use np.flatnonzero(mask)");
  }
  return actions.size();
}

void PythonGame::raw_chance_outcomes(const void* state, OutcomeSink sink, void* target) const {
  Outcomes outcomes(sink, target);
  Rules(*this).chance_outcomes(Rules::at(state), outcomes);
}

bool PythonGame::raw_rollout(const void* state, Random& random, Action* scratch,
                             float* returns) const {
  if (plays_out_) {
    Rules(*this).play_out(Rules::at(state), random.next(), returns);
    return true;
  }
  return pymcts::rollout(Rules(*this), spec, Rules::at(state), random, scratch,
                         std::span(returns, spec.num_players));
}

}  // namespace pymcts
