// The backends, as the classes of pymcts._core.backends.
#include "backends/callback.h"
#include "backends/learned.h"
#include "backends/native/backend.h"
#include "backends/rollout.h"
#include "backends/state.h"
#include "backends/uniform.h"
#include "bindings.h"

namespace pymcts {
namespace {

// Its constructor takes the game, which it keeps alive, and then `Arguments`.
template <class Kind, class... Arguments>
void add(py::module_& backends, const char* name) {
  py::classh<Kind, Backend>(backends, name)
      .def(py::init<const Game&, Arguments...>(), py::keep_alive<1, 2>());
}

}  // namespace

void bind_backends(py::module_& module) {
  py::classh<Backend>(module, "Backend")
      .def_property_readonly("cacheable", [](const Backend& self) { return self.traits.cacheable; })
      .def("take_warning", &Backend::take_warning);

  py::module_ backends = module.def_submodule("backends");
  add<UniformBackend>(backends, "Uniform");
  add<RolloutBackend, int>(backends, "Rollout");
  add<CallbackBackend, bool, bool>(backends, "Callback");
  add<StateBackend>(backends, "State");
  add<LearnedBackend, size_t>(backends, "Learned");
  add<NativeNetBackend, bool, std::shared_ptr<const native::Net>>(backends, "NativeNet");
}

}  // namespace pymcts
