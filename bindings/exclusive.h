#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

#include "bindings.h"

namespace pymcts {

// A `with` block that refuses a second entry; waiting would deadlock a callback that calls back in.
// It is in C++ because Ctrl-C can split any two lines of Python. The GIL protects its members.
class Exclusive {
 public:
  explicit Exclusive(std::string owner) : owner_(std::move(owner)) {}

  void enter() {
    if (std::exchange(busy_, true)) {
      throw std::runtime_error("this " + owner_ +
                               " is busy, in another thread or in the call that led here");
    }
    ++entered;
  }

  void leave(const py::args& /*exception*/) {
    busy_ = false;
    entered = std::max(entered - 1, 0);  // a fork resets it
  }

  static inline int entered = 0;  // over all instances

 private:
  std::string owner_;
  bool busy_ = false;
};

}  // namespace pymcts
