#include "search/search.h"

#include <memory>

#include "bindings.h"
#include "python_game.h"
#include "search/result.h"

namespace pymcts {
namespace {

using namespace py::literals;

template <class T>
py::class_<T> record(py::module_& module, const char* name) {
  return py::class_<T>(module, name).def(py::init());
}

const Node& node_at(const Search& search, Index index) {
  if (index >= search.tree().size()) throw py::index_error("there is no such node");
  return search.tree()[index];
}

void bind_mctx_rules(py::module_& module) {
  py::class_<QTransform>(module, "QTransform")
      .def(py::init([](uint8_t kind) { return QTransform{static_cast<QTransform::Kind>(kind)}; }))
      .def_readwrite("min_value", &QTransform::min_value)
      .def_readwrite("max_value", &QTransform::max_value)
      .def_readwrite("epsilon", &QTransform::epsilon)
      .def_readwrite("value_scale", &QTransform::value_scale)
      .def_readwrite("maxvisit_init", &QTransform::maxvisit_init)
      .def_readwrite("rescale_values", &QTransform::rescale_values)
      .def_readwrite("use_mixed_value", &QTransform::use_mixed_value)
      .def("apply", [](const QTransform& transform, const Search& search, Index index) {
        std::vector<float> out;
        transform.apply(search.context(), node_at(search, index), out);
        return out;
      });
  record<MctxPuct>(module, "MctxPuct")
      .def_readwrite("transform", &MctxPuct::transform)
      .def_readwrite("pb_c_init", &MctxPuct::pb_c_init)
      .def_readwrite("pb_c_base", &MctxPuct::pb_c_base);
  record<MctxGumbel>(module, "MctxGumbel")
      .def_readwrite("transform", &MctxGumbel::transform)
      .def_readwrite("considered", &MctxGumbel::considered)
      .def_readwrite("gumbel", &MctxGumbel::gumbel);
}

void bind_drop_in_rules(py::module_& module) {
  bind_mctx_rules(module);
  record<GomokuPuct>(module, "GomokuPuct").def_readwrite("c", &GomokuPuct::c);
  record<GeneralPuct>(module, "GeneralPuct").def_readwrite("c", &GeneralPuct::c);
  record<NagibatorPuct>(module, "NagibatorPuct")
      .def_readwrite("c", &NagibatorPuct::c)
      .def_readwrite("noise_weight", &NagibatorPuct::noise_weight)
      .def_readwrite("noise_alpha", &NagibatorPuct::noise_alpha);
  record<OpenSpielRule>(module, "OpenSpielRule")
      .def_readwrite("c", &OpenSpielRule::c)
      .def_readwrite("puct", &OpenSpielRule::puct)
      // For a Python game. `ask` is given a state, and must return at least one valid action.
      .def("ask_late", [](OpenSpielRule& rule, const py::function& ask) {
        // NOLINTNEXTLINE(bugprone-exception-escape): copied and freed with the GIL held
        rule.late_moves = [ask](const void* state) {
          return ask(PythonGame::object(state)).cast<OpenSpielRule::Moves>();
        };
      });
}

void bind_settings(py::module_& module) {
  record<Puct>(module, "Puct")
      .def_readwrite("c", &Puct::c)
      .def_readwrite("fpu", &Puct::fpu)
      .def_readwrite("forced_playouts", &Puct::forced_playouts)
      .def_readwrite("caution", &Puct::caution);
  record<Uct>(module, "Uct").def_readwrite("c", &Uct::c);
  record<Gumbel>(module, "Gumbel")
      .def_readwrite("considered", &Gumbel::considered)
      .def_readwrite("c_visit", &Gumbel::c_visit)
      .def_readwrite("c_scale", &Gumbel::c_scale)
      .def_readwrite("rescale", &Gumbel::rescale);
  // It calls `rule._scores`. The rule is held weakly, for the same reason as a Python game.
  py::class_<Custom>(module, "Custom").def(py::init([](const py::object& rule) {
    Custom custom;
    // NOLINTNEXTLINE(bugprone-exception-escape): copied and freed with the GIL held
    custom.formula = [held = py::weakref(rule)](const Custom::Moves& moves) {
      const Array<double> scores =
          held().attr("_scores")(copied(moves.q), copied(moves.visits), copied(moves.priors));
      return std::vector(scores.data(), scores.data() + scores.size());
    };
    return custom;
  }));
  bind_drop_in_rules(module);
  record<Maximum>(module, "Maximum")
      .def_readwrite("c", &Maximum::c)
      .def_readwrite("root_factor", &Maximum::root_factor)
      .def_readwrite("width", &Maximum::width)
      .def_readwrite("fpu", &Maximum::fpu);

  record<Dirichlet>(module, "Dirichlet")
      .def_readwrite("weight", &Dirichlet::weight)
      .def_readwrite("alpha", &Dirichlet::alpha)
      .def_readwrite("losing_weight", &Dirichlet::losing_weight);
  record<Settings>(module, "Settings")
      .def_readwrite("rule", &Settings::rule)
      .def_readwrite("simulations", &Settings::simulations)
      .def_readwrite("seconds", &Settings::seconds)
      .def_readwrite("memory_bytes", &Settings::memory_bytes)
      .def_readwrite("leaves", &Settings::leaves)
      .def_readwrite("virtual_loss", &Settings::virtual_loss)
      .def_readwrite("solver", &Settings::solver)
      .def_readwrite("transpositions", &Settings::transpositions)
      .def_readwrite("rollout_weight", &Settings::rollout_weight)
      .def_readwrite("noise", &Settings::noise)
      .def_readwrite("temperature", &Settings::temperature)
      .def_readwrite("root_actions", &Settings::root_actions)
      .def_readwrite("root_breadth", &Settings::root_breadth)
      .def_readwrite("shuffle", &Settings::shuffle);
}

std::optional<Index> present(Index index) {
  return index == kNone ? std::nullopt : std::optional(index);
}

// For a settled node, the exact return from there on: its mover's, or else that of `seat`.
std::optional<double> exact_return(const Search& search, const Node& node, int seat) {
  if (!node.settled) return std::nullopt;
  const double payoff = search.tree().payoff(node)[node.player >= 0 ? node.player : seat];
  return node.player == kTerminal ? payoff : payoff / search.game().spec.discount;
}

// The next two serve pymcts.search.Node, and take the same time however wide the node is.
py::dict view_node(const Search& search, Index index, int seat) {
  const Node& node = node_at(search, index);
  std::optional<double> value = exact_return(search, node, seat);
  if (!value && node.player >= 0) value = node.value();
  const auto player = node.player == kTerminal ? std::nullopt : std::optional<int>(node.player);
  return py::dict("player"_a = player, "visits"_a = node.visits, "value"_a = value,
                  "proven"_a = exact_return(search, node, seat), "edges"_a = node.num_edges);
}

py::dict view_edge(const Search& search, Index index, size_t edge_index) {
  const Node& node = node_at(search, index);
  if (edge_index >= node.num_edges) throw py::index_error("there is no such edge");
  const Edge& edge = search.tree().edges(node)[edge_index];
  return py::dict("action"_a = search.tree().action(node, edge.move), "visits"_a = edge.visits,
                  "q"_a = node.player >= 0 ? std::optional(edge.q) : std::nullopt,
                  "prior"_a = search.clean_prior(index, edge.move),
                  "child"_a = present(edge.child));
}

py::list describe_lines(const Search& search, size_t count) {
  py::list lines;
  for (const Line& line : best_lines(search, count)) {
    lines.append(py::make_tuple(line.actions, line.visits, line.value));
  }
  return lines;
}

// A snapshot of one node, for tests and for the drop-ins' views of their trees.
py::dict describe_node(const Search& search, Index index) {
  const Tree& tree = search.tree();
  const Node& node = node_at(search, index);
  py::dict priors, edges;
  for (int move = 0; move < node.num_moves; ++move) {
    priors[py::int_(tree.action(node, move))] = tree.exact_prior(node, move);
  }
  for (const Edge& edge : tree.edges(node)) {
    edges[py::int_(tree.action(node, edge.move))] =
        py::dict("visits"_a = edge.visits, "q"_a = edge.q, "child"_a = present(edge.child),
                 "pending"_a = static_cast<int>(edge.pending));
  }
  py::object outcome = py::none();
  if (node.settled)
    outcome = py::cast(std::vector(tree.payoff(node).begin(), tree.payoff(node).end()));
  return py::dict("state"_a = state_object(search.game(), tree.state(index)),
                  "player"_a = static_cast<int>(node.player), "visits"_a = node.visits,
                  "value_sum"_a = node.value_sum, "pending"_a = node.pending, "outcome"_a = outcome,
                  "priors"_a = priors, "edges"_a = edges);
}

}  // namespace

void bind_search(py::module_& module) {
  bind_settings(module);
  module.attr("ENDLESS") = kEndless;
  py::classh<Search>(module, "Search")
      .def(py::init([](std::shared_ptr<const Game> game, const Settings& settings, uint64_t seed,
                       uint64_t stream) {
        return std::make_shared<Search>(std::move(game), settings, Random(seed, stream));
      }))
      .def("configure", &Search::configure)
      .def("set_budget", &Search::set_budget)
      .def("set_root",
           [](Search& search, const py::object& state) {
             search.set_root(load_state(search.game(), state).get());
           })
      .def("advance", &Search::advance)
      .def("refresh_root",
           [](Search& search, const std::vector<double>& priors, double value) {
             if (std::cmp_not_equal(priors.size(), search.game().spec.num_actions)) {
               throw py::value_error("there must be a prior for each action");
             }
             search.refresh_root(priors, value);
           })
      .def("discard_tree", &Search::discard_tree)
      .def("root_state",
           [](const Search& search) { return state_object(search.game(), search.root_state()); })
      .def("root", [](const Search& search) { return present(search.root()); })
      .def("root_returns", &Search::root_returns)
      .def("find", [](const Search& search, uint64_t key) { return present(search.find(key)); })
      .def("node", &describe_node)
      .def("view_node", &view_node)
      .def("view_edge", &view_edge)
      .def("state",
           [](const Search& search, Index index) {
             node_at(search, index);
             return state_object(search.game(), search.tree().state(index));
           })
      .def("lines", &describe_lines)
      .def("__len__", [](const Search& search) { return search.tree().size(); });
}

}  // namespace pymcts
