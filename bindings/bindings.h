// The private module pymcts._core. Python checks users' arguments; src/pymcts/_core.pyi has the
// types.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>
#include <optional>
#include <vector>

#include "engine/episode.h"
#include "search/game.h"
#include "search/result.h"

namespace pymcts {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

void bind_games(py::module_& module);
void bind_search(py::module_& module);
void bind_native_net(py::module_& module);
void bind_backends(py::module_& module);
void bind_tasks(py::module_& module);
void bind_engine(py::module_& module);
void bind_solving(py::module_& module);

// Games of self-play with consecutive ids, none of which becomes a Python object.
struct GameRange {
  std::vector<std::shared_ptr<EpisodeTask>> tasks;
};

// Between a state as the search stores it and as Python sees it.
StateBuffer load_state(const Game& game, const py::object& state);
py::object state_object(const Game& game, const void* state);

// The fields of a pymcts.SearchResult, or None.
py::object result_fields(const std::optional<Result>& found);

template <class T>
py::array copied(const std::vector<T>& items) {
  return py::array_t<T>(static_cast<py::ssize_t>(items.size()), items.data());
}

inline std::vector<py::ssize_t> batch_shape(py::ssize_t rows, const std::vector<int>& row_shape) {
  std::vector<py::ssize_t> shape{rows};
  shape.insert(shape.end(), row_shape.begin(), row_shape.end());
  return shape;
}

}  // namespace pymcts
