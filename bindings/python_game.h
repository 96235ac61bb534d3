#pragma once

#include <cstdint>
#include <vector>

#include "bindings.h"
#include "state_meter.h"

namespace pymcts {

// A pymcts.Game written in Python. A state is a counted reference to the user's object, and every
// method needs the GIL. The game itself is held weakly, since the garbage collector cannot see
// through C++: the Python object that searches it keeps it alive.
class PythonGame final : public Game {
 public:
  // `new_generator(seed)` makes what `sample_outcome` and `resample` draw with. Of the traits, it
  // takes `draws`, `is_environment` and `hides`.
  PythonGame(const py::object& game, Spec spec, std::vector<Symmetry> symmetries,
             py::object new_generator, Traits traits);

  static py::handle object(const void* state) { return *static_cast<PyObject* const*>(state); }

  void initial_state(void* out) const override;
  void next_state(const void* state, int action, void* out) const override;
  int draw_outcome(const void* state, uint64_t seed) const override;
  void information(const void* state, int seat, void* out) const override;
  uint64_t hash_information(const void* information) const override;
  bool is_same_information(const void* one, const void* other) const override;
  void resample(const void* state, int seat, uint64_t seed, void* out) const override;
  int truncated_mover(const void* state) const override;
  void observe(const void* state, float* out) const override;
  uint64_t key(const void* state) const override;
  bool has_same_key(const void* state, const void* other) const override;
  size_t held_bytes() const override { return meter_.bytes(); }
  void retain(const void* state) const override { object(state).inc_ref(); }
  void release(const void* state) const noexcept override { Py_XDECREF(object(state).ptr()); }

 private:
  int raw_arrive(const void* state, float* rewards) const override;
  int raw_legal_actions(const void* state, Action* out) const override;
  void raw_chance_outcomes(const void* state, OutcomeSink sink, void* target) const override;
  bool raw_rollout(const void* state, Random& random, Action* scratch,
                   float* returns) const override;

  // The game's methods under the names that the templates in pymcts/rollout.h call.
  class Rules;

  py::weakref game_;
  py::object new_generator_;
  bool plays_out_;  // whether it has `_pymcts_rollout(state, seed)`, which gives the returns
  mutable StateMeter meter_;
};

}  // namespace pymcts
