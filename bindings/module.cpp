#include <exception>
#include <utility>

#include "bindings.h"
#include "engine/request.h"
#include "exclusive.h"

namespace pymcts {
namespace {

void raise(const char* kind, const std::exception& error) {
  py::set_error(py::module_::import("pymcts.errors").attr(kind), error.what());
}

void translate(std::exception_ptr error) {
  try {
    std::rethrow_exception(std::move(error));
  } catch (const GameError& fault) {
    raise("GameError", fault);
  } catch (const EvaluatorError& fault) {
    raise("EvaluatorError", fault);
  }
}

void bind_exclusive(py::module_& module) {
  py::class_<Exclusive::Hold>(module, "Hold")
      .def("__enter__", [](const Exclusive::Hold& /*hold*/) {})
      .def("__exit__", [](Exclusive::Hold& hold, const py::args& /*error*/) { hold.release(); });
  py::class_<Exclusive>(module, "Exclusive")
      .def(py::init<std::string>())
      .def("hold", &Exclusive::hold)
      .def_readwrite_static("entered", &Exclusive::entered);
}

}  // namespace
}  // namespace pymcts

PYBIND11_MODULE(_core, module) {
  pybind11::register_local_exception_translator(pymcts::translate);
  pymcts::bind_exclusive(module);
  pymcts::bind_games(module);
  pymcts::bind_search(module);
  pymcts::bind_native_net(module);
  pymcts::bind_backends(module);
  pymcts::bind_tasks(module);
  pymcts::bind_engine(module);
  pymcts::bind_solving(module);
}
