// `profile` and `verify`. The dataclasses of `planish/_tools.py` have the fields of the C++ structs, in
// order.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "context.hpp"
#include "values.hpp"

namespace planish::python {
namespace {

using namespace nb::literals;

nb::object describe(const ProfileStep& step) {
  nb::list nodes;
  for (const SourceNode& node : step.nodes) {
    nodes.append(helper("_tools", "SourceNode")(node.index, to_str(node.name), to_str(node.op)));
  }
  nb::list shapes;
  for (const Shape& shape : step.output_shapes) shapes.append(nb::tuple(nb::cast(shape)));
  return helper("_tools", "ProfileStep")(to_str(step.op), nodes, to_str(step.kernel), step.is_reference,
                                         shapes, step.calls, step.flops, step.bytes, step.median_seconds,
                                         step.fastest_seconds, step.device == Device::cpu ? "cpu" : "cuda");
}

nb::object run_profile(nb::handle context, nb::handle inputs, double seconds, size_t runs) {
  const Profile result = profile_context(context, inputs, {.seconds = seconds, .runs = runs});
  nb::list steps;
  for (const ProfileStep& step : result.steps) steps.append(describe(step));
  return helper("_tools", "Profile")(steps, result.runs, result.median_seconds, result.fastest_seconds,
                                     result.between_steps_seconds);
}

nb::object describe(const Fault& fault) {
  return helper("_tools", "Fault")(to_string(fault.kind), to_list(fault.culprits),
                                   fault.node ? to_python(*fault.node) : nb::none(), to_list(fault.kernels));
}

nb::object run_verify(const Engine& engine, nb::handle mapping, std::optional<double> tolerance,
                      size_t threads, uint64_t seed) {
  nb::list holders;
  const std::vector<Input> inputs = to_inputs(engine, mapping, holders);
  const Verification result = without_gil(
      [&] { return verify(engine, inputs, {.tolerance = tolerance, .threads = threads, .seed = seed}); });
  nb::list outputs;
  for (const OutputComparison& output : result.outputs) {
    outputs.append(helper("_tools", "OutputComparison")(to_str(output.name), output.error,
                                                        to_str(output.mismatch), output.compared));
  }
  return helper("_tools", "Verification")(outputs, result.fault ? describe(*result.fault) : nb::none());
}

}  // namespace

void bind_tools(nb::module_& module) {
  module.def("profile", run_profile);
  module.def("verify", run_verify, "engine"_a, "inputs"_a, "tolerance"_a.none(), "threads"_a, "seed"_a);
}

}  // namespace planish::python
