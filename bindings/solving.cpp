// What pymcts.solve needs of the engine.
#include <optional>
#include <utility>

#include "bindings.h"
#include "search/adaptation.h"

namespace pymcts {
namespace {

py::list listed(const Solutions& solutions) {
  py::list pairs;
  for (const auto& [total, actions] : solutions.best()) {
    pairs.append(py::make_tuple(total, py::tuple(py::cast(actions))));
  }
  return pairs;
}

// Plays at least one rollout, and up to `count` within the time.
void roll_out(AdaptiveRollouts& rollouts, uint64_t count, double seconds) {
  std::optional<py::gil_scoped_release> released;
  if (rollouts.game().traits.native) released.emplace();
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  do {
    rollouts.step();
  } while (--count > 0 && Clock::now() < deadline);
}

}  // namespace

void bind_solving(py::module_& module) {
  module.attr("CHANCE_HAS_NO_SOLUTION") = kChanceHasNoSolution;
  py::classh<AdaptiveRollouts>(module, "AdaptiveRollouts")
      .def(py::init([](const std::shared_ptr<const Game>& game, const py::object& root,
                       const std::vector<uint32_t>& rounds, uint64_t seed, uint64_t stream,
                       size_t kept) {
        return std::make_shared<AdaptiveRollouts>(game, load_state(*game, root).get(), rounds,
                                                  Random(seed, stream), kept);
      }))
      .def("roll_out", &roll_out)
      .def_readonly("played", &AdaptiveRollouts::played)
      .def("best", [](const AdaptiveRollouts& rollouts) { return listed(rollouts.solutions); });
  module.def("best_endings", [](const Search& search, size_t kept) {
    Solutions solutions(kept);
    solutions.offer_endings(search);
    return listed(solutions);
  });
}

}  // namespace pymcts
