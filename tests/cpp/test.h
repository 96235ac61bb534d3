// The whole test framework. main.cpp runs every TEST, and the first failure ends the program.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <source_location>
#include <string>
#include <vector>

#define TEST(name)                                   \
  void name();                                       \
  const bool name##_added = add_test({#name, name}); \
  void name()

namespace pymcts {

struct Test {
  const char* name;
  void (*run)();
};

inline std::vector<Test> tests;

inline bool add_test(Test test) noexcept {
  tests.push_back(test);
  return true;
}

inline void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: failed\n", where.file_name(), where.line());
  std::abort();
}

// The message of the Error that `body` throws. Empty if it throws none.
template <class Error, class Body>
std::string error_of(Body body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace pymcts
