// The native net. Its passes write into the caller's arrays, and release the GIL.
#include <map>
#include <span>
#include <string>

#include "backends/native/net.h"
#include "bindings.h"

namespace pymcts {
namespace {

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

// From a `Layer` of src/pymcts/nn/layers/.
LayerSpec layer(const py::handle& given) {
  using enum LayerSpec::Kind;
  using enum native::Function;
  static const std::map<std::string, LayerSpec::Kind> kKinds{
      {"linear", kLinear},         {"convolution", kConvolution},
      {"affine", kAffine},         {"sum", kSum},
      {"product", kProduct},       {"gather", kGather},
      {"largest", kLargest},       {"mean", kMean},
      {"maximum", kMaximum},       {"map", kMap},
      {"log_softmax", kLogSoftmax}};
  static const std::map<std::string, native::Function> kFunctions{
      {"identity", kIdentity}, {"clamp", kClamp}, {"leaky_relu", kLeakyRelu},
      {"elu", kElu},           {"tanh", kTanh},   {"sigmoid", kSigmoid},
      {"silu", kSilu},         {"gelu", kGelu},   {"gelu_by_tanh", kGeluByTanh},
      {"mish", kMish},         {"exp", kExp}};
  auto shape = given.attr("shape").cast<std::vector<int>>();
  shape.resize(3, 1);
  const auto sources = given.attr("sources").cast<Array<int>>();
  const py::object map = given.attr("map");
  return {kKinds.at(given.attr("kind").cast<std::string>()),
          given.attr("input").cast<int>(),
          {shape[0], shape[1], shape[2]},
          given.attr("other").cast<int>(),
          given.attr("relu").cast<bool>(),
          {sources.data(), sources.data() + sources.size()},
          kFunctions.at(map.attr("function").cast<std::string>()),
          map.attr("low").cast<float>(),
          map.attr("high").cast<float>(),
          map.attr("scale").cast<float>(),
          map.attr("shift").cast<float>()};
}

Architecture architecture(int inputs, const py::sequence& layers, int logits, int values) {
  Architecture made{inputs, {}, logits, values};
  for (const auto& each : layers) made.layers.push_back(layer(each));
  return made;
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
  py::class_<Architecture>(module, "Architecture").def(py::init(&architecture));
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
