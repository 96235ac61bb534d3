#pragma once

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "bindings.h"

namespace pymcts {

// Refuses a second entry; waiting would deadlock a callback that calls back in. It is in C++
// because Ctrl-C can split any two lines of Python. The GIL protects its members.
class Exclusive {
 public:
  // For a `with` block. Its destructor lets go too, because in Python 3.14 Ctrl-C can come just
  // after `__enter__`, and `__exit__` is then never called.
  class Hold {
   public:
    explicit Hold(std::shared_ptr<bool> busy) : busy_(std::move(busy)) { ++entered; }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() { release(); }

    void release() {
      if (const auto busy = std::exchange(busy_, nullptr)) {
        *busy = false;
        entered = std::max(entered - 1, 0);  // a fork resets it
      }
    }

   private:
    std::shared_ptr<bool> busy_;
  };

  explicit Exclusive(std::string owner) : owner_(std::move(owner)) {}

  std::unique_ptr<Hold> hold() {
    if (std::exchange(*busy_, true)) {
      throw std::runtime_error("this " + owner_ +
                               " is busy, in another thread or in the call that led here");
    }
    return std::make_unique<Hold>(busy_);
  }

  static inline int entered = 0;  // over all instances

 private:
  std::string owner_;
  std::shared_ptr<bool> busy_ = std::make_shared<bool>(false);
};

}  // namespace pymcts
