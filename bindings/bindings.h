// The private module pymcts._core. Python checks users' arguments; src/pymcts/_core.pyi has the
// types.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <utility>
#include <vector>

#include "search/game.h"

namespace pymcts {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

void bind_games(py::module_& module);
void bind_search(py::module_& module);
void bind_engine(py::module_& module);

// Between a state as the search stores it and as Python sees it.
StateBuffer load_state(const Game& game, const py::object& state);
py::object state_object(const Game& game, const void* state);

// A copy that Python owns. One extent may be -1.
template <class T>
py::array to_array(const std::vector<T>& items, const std::vector<py::ssize_t>& shape = {-1}) {
  return py::array_t<T>(static_cast<py::ssize_t>(items.size()), items.data()).reshape(shape);
}

inline std::vector<py::ssize_t> batch_shape(const Game& game, py::ssize_t rows) {
  std::vector<py::ssize_t> shape{rows};
  shape.insert(shape.end(), game.spec.observation_shape.begin(), game.spec.observation_shape.end());
  return shape;
}

}  // namespace pymcts
