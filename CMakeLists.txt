cmake_minimum_required(VERSION 3.20)
project(pymcts LANGUAGES CXX)

option(PYMCTS_WERROR "Treat compiler warnings as errors" OFF)
set(PYMCTS_SANITIZE "" CACHE STRING "Build the C++ tests under these sanitizers, and no module")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_MESSAGE NEVER)

if(NOT MSVC)
  # No fused multiply-add, so that every processor gives the same visit counts. The other two let
  # loops vectorise without changing any value. Never -ffast-math: it would hide NaN.
  add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math)
  add_compile_options(-Wall -Wextra $<$<BOOL:${PYMCTS_WERROR}>:-Werror>)
endif()
if(PYMCTS_SANITIZE)
  add_compile_definitions(PYMCTS_SANITIZE _GLIBCXX_ASSERTIONS)
  add_compile_options(-O1 -g1 -fsanitize=${PYMCTS_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${PYMCTS_SANITIZE})
endif()

find_package(Threads REQUIRED)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/cpp/*.cpp)
add_library(core OBJECT ${core_sources})
target_include_directories(core PUBLIC src/cpp src/cpp/include)
target_link_libraries(core PUBLIC Threads::Threads)
# Most files take longer to read these than to compile their own code.
target_precompile_headers(core PRIVATE <algorithm> <array> <atomic> <chrono> <cmath> <functional>
  <memory> <mutex> <optional> <span> <stdexcept> <string> <unordered_map> <vector>)

# The native net's kernels are part of `core`, and on x86-64 are compiled again for wider vectors.
# They alone fuse multiplications and additions.
if(NOT MSVC)
  set(kernels src/cpp/backends/native/kernels.cpp)
  set_source_files_properties(${kernels} PROPERTIES
    COMPILE_OPTIONS "-ffp-contract=fast;-fno-lto" SKIP_PRECOMPILE_HEADERS ON)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    set(avx2_flags -mavx2 -mfma)
    set(avx512_flags -mavx512f -mfma)
    foreach(set avx2 avx512)
      add_library(${set} OBJECT ${kernels})
      target_include_directories(${set} PRIVATE src/cpp)
      target_compile_definitions(${set} PRIVATE PYMCTS_INSTRUCTIONS=${set})
      target_compile_options(${set} PRIVATE ${${set}_flags})
      target_sources(core INTERFACE $<TARGET_OBJECTS:${set}>)
    endforeach()
    target_compile_definitions(core PRIVATE PYMCTS_X86_KERNELS)
  endif()
endif()

if(PYMCTS_SANITIZE)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
  add_executable(core_test ${test_sources})
  target_link_libraries(core_test PRIVATE core)
  return()
endif()

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
target_link_libraries(_core PRIVATE core)
# A few files at a time, since they instantiate the same templates of pybind11.
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 4)
if(MSVC)
  # pybind11's templates need more sections than an object file holds. NO_EXTRAS leaves this out.
  target_compile_options(_core PRIVATE /bigobj)
else()
  target_compile_options(_core PRIVATE -O1)  # the bindings are slow to compile, and never hot
endif()

# A simulation crosses several files, and runs a tenth faster with those calls inlined.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files)
set_target_properties(core PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ${can_inline_across_files})
if(can_inline_across_files AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND NOT MSVC)
  target_link_options(_core PRIVATE -flto=thin)  # other toolchains notice such objects unasked
endif()

install(TARGETS _core DESTINATION pymcts)
install(DIRECTORY src/cpp/include DESTINATION pymcts)
