// Tests the core without Python, so that it can run under the sanitizers (`make sanitize`).
// With an argument, runs only the tests whose names contain it.
#include <cstdio>
#include <cstring>

#include "test.h"

int main(int argc, char** argv) {
  int passed = 0;
  for (const pymcts::Test& test : pymcts::tests) {
    if (argc > 1 && std::strstr(test.name, argv[1]) == nullptr) continue;
    std::fprintf(stderr, "%s\n", test.name);  // first, so that a sanitizer's report follows it
    test.run();
    ++passed;
  }
  std::printf("core: %d passed, 0 failed\n", passed);
  return passed > 0 ? 0 : 1;
}
