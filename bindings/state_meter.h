#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>

#include "bindings.h"
#include "pymcts/random.h"

namespace pymcts {

// Estimates the memory that one more state of a Python game holds, from a sample of the steps that
// the search takes anyway. It needs the GIL.
//
// A state is charged for the objects that only it refers to. Some memory cannot be found that way:
// an extension's own, as in OpenSpiel's states, and objects that refer to each other. Where a state
// may have such parts, the growth of the heap during a step is measured too.
class StateMeter {
 public:
  // Returns `step()`, which makes a new state.
  template <class Step>
  py::object measured(Step step) {
    if (--countdown_ > 0 || !begin_sample()) return step();
    py::object state = step();
    end_sample(state);
    return state;
  }

  size_t bytes() const { return bytes_; }

 private:
  // False if none is due.
  bool begin_sample();
  void end_sample(py::handle state);

  int countdown_ = 1;  // steps until the clock is read
  uint32_t gaps_ = 0;  // how often it has been, since the countdowns begin short
  size_t bytes_ = 0;
  uint32_t samples_ = 0;
  Random random_{0};
  std::deque<double> owned_;   // the latest samples of a state's own objects, in bytes
  std::deque<double> growth_;  // likewise, of the heap's growth
  bool has_hidden_parts_ = false;
  bool reads_heap_ = false;  // in the sample that is under way
  double heap_before_ = 0;
  Clock::duration cost_{};  // of that sample, without its step
  Clock::time_point due_;   // of the next sample
};

}  // namespace pymcts
