// The native net. Its passes write into the caller's arrays, and release the GIL.
#include <map>
#include <span>
#include <string>

#include "backends/native/net.h"
#include "bindings.h"

namespace pymcts {
namespace {

using namespace py::literals;
using native::Architecture;
using native::LayerSpec;
using native::Net;
using native::Tape;
using Floats = py::array_t<float, py::array::c_style>;

std::span<const float> numbers(const py::array& array) {
  return {static_cast<const float*>(array.data()), static_cast<size_t>(array.size())};
}

std::span<float> room(Floats& array) {
  return {array.mutable_data(), static_cast<size_t>(array.size())};
}

native::Rows<float> outputs(Floats& logits, Floats& values) {
  return {py::len(logits), room(logits), room(values)};
}

LayerSpec layer(const std::string& kind, int input, int size, int skip, bool relu, float scale,
                float shift) {
  using enum LayerSpec::Kind;
  static const std::map<std::string, LayerSpec::Kind> kKinds{
      {"patches", kPatches}, {"linear", kLinear},   {"convolution", kConvolution},
      {"flatten", kFlatten}, {"columns", kColumns}, {"mean", kMean},
      {"maximum", kMaximum}, {"squash", kSquash}};
  return {kKinds.at(kind), input, size, skip, relu, scale, shift};
}

void load(Net& net, const Architecture& architecture, const std::vector<Array<float>>& arrays) {
  std::vector<std::span<const float>> parameters;
  parameters.reserve(arrays.size());
  for (const auto& array : arrays) parameters.push_back(numbers(array));
  const py::gil_scoped_release released;
  net.load(architecture, parameters);
}

void evaluate(const Net& net, const Array<float>& observations, Floats& logits, Floats& values) {
  const auto rows = outputs(logits, values);
  const py::gil_scoped_release released;
  net.evaluate(numbers(observations), rows);
}

void forward(const Net& net, const Array<float>& observations, Floats& logits, Floats& values,
             Tape& tape) {
  const auto rows = outputs(logits, values);
  const py::gil_scoped_release released;
  net.forward(numbers(observations), rows, tape);
}

void backward(const Net& net, Tape& tape, const Array<float>& logits, const Array<float>& values,
              Floats& parameters) {
  const native::Rows<const float> rows{py::len(logits), numbers(logits), numbers(values)};
  const std::span gradients = room(parameters);
  const py::gil_scoped_release released;
  net.backward(tape, rows, gradients);
}

}  // namespace

void bind_native_net(py::module_& module) {
  module.def("instruction_sets", &native::instruction_sets);
  py::class_<LayerSpec>(module, "LayerSpec")
      .def(py::init(&layer), "kind"_a, "input"_a, "size"_a, "skip"_a, "relu"_a, "scale"_a,
           "shift"_a);
  py::class_<Architecture>(module, "Architecture")
      .def(py::init<std::vector<int>, std::vector<LayerSpec>, std::vector<int>, int>());
  py::class_<Tape>(module, "Tape").def(py::init());

  // An output that was converted would be a copy, and the caller would never see it.
  const py::arg in;
  const py::arg out = py::arg().noconvert();
  py::classh<Net>(module, "NativeNet")
      .def(py::init<const std::string&, bool>())
      .def("load", &load)
      .def("evaluate", &evaluate, in, out, out)
      .def("forward", &forward, in, out, out, in)
      .def("backward", &backward, in, in, in, out);
}

}  // namespace pymcts
