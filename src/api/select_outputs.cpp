// Cutting a network.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/convert.hpp"
#include "base/log.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "formats/names.hpp"
#include "ops/builder.hpp"
#include "runtime/names.hpp"
#include "runtime/signature.hpp"

namespace planish {
namespace {

/// The opset from which its bounds are no longer attributes.
constexpr int64_t kSliceTakesInputs = 10;

void drop_unread_inputs(Graph& graph) {
  std::vector<bool> is_read(graph.values.size());
  for (const ValueId id : graph.outputs) is_read[id] = true;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) is_read[id] = true;
    }
  }
  std::erase_if(graph.inputs, [&](ValueId id) { return !is_read[id]; });
}

/// Most files declare no types for inner values, and ONNX wants them for outputs.
void infer_undeclared_outputs(Graph& graph) {
  if (std::ranges::all_of(graph.outputs, [&](ValueId id) { return graph.fact(id).shape.has_value(); }))
    return;
  Graph inferred = graph;
  try {
    normalise(inferred);
  } catch (const Error& error) {
    // A build will say so; until then the network can still be listed, cut and saved.
    return log_message(Severity::debug, "the types of the new outputs stay unknown: {}", error.what());
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    Fact& fact = graph.fact(graph.outputs[i]);
    if (fact.shape || std::ranges::count(graph.inputs, graph.outputs[i]) > 0) continue;
    fact = inferred.fact(inferred.outputs[i]);
    fact.constant = {};
    fact.elements.reset();
  }
}

}  // namespace

Network Network::select_outputs(const std::vector<std::string>& names) const {
  return checking_memory([&] {
    if (names.empty()) fail(ErrorCode::invalid_option, "at least one output must be selected");
    Model model = impl_->model;
    Graph& graph = model.graph;
    std::unordered_map<std::string_view, ValueId> ids;
    for (ValueId id = 0; id < graph.values.size(); ++id) ids.emplace(graph.values[id].name, id);
    graph.outputs.clear();
    for (const std::string& name : names) {
      const auto found = ids.find(name);
      if (found == ids.end()) {
        fail(ErrorCode::invalid_option, "the network has no value named \"{}\"; print it to see those it has",
             name);
      }
      if (std::ranges::count(graph.outputs, found->second) == 0) graph.outputs.push_back(found->second);
    }
    remove_unused(graph);
    drop_unread_inputs(graph);
    remove_unused(graph);
    infer_undeclared_outputs(graph);
    return make_network(std::move(model));
  });
}

Network Network::fix_input(const std::string& name, const Tensor& value) const {
  return checking_memory([&] {
    check_input(inputs()[index_of(inputs(), name, "input", ErrorCode::invalid_option)], Value(value));
    Model model = impl_->model;
    Graph& graph = model.graph;
    const auto input =
        std::ranges::find(graph.inputs, name, [&](ValueId id) { return graph.values[id].name; });
    graph.fact(*input) = Fact::of(value.clone());
    graph.inputs.erase(input);
    return make_network(std::move(model));
  });
}

Network Network::slice_output(const std::string& name, int64_t axis, int64_t start, int64_t end) const {
  return checking_memory([&] {
    const size_t index = index_of(outputs(), name, "output", ErrorCode::invalid_option);
    Model model = impl_->model;
    Graph& graph = model.graph;
    const ValueId whole = graph.outputs[index];
    Fact fact = graph.fact(whole);
    const int64_t rank = fact.is_tensor() && fact.shape ? std::ssize(*fact.shape) : 0;
    if (axis < -rank || axis >= rank)
      fail(ErrorCode::invalid_option, "the output \"{}\" has no axis {}", name, axis);
    if (std::ranges::count(graph.inputs, whole) > 0)
      fail(ErrorCode::invalid_option, "the output \"{}\" is also an input", name);

    UniqueNames names;
    for (const ValueInfo& value : graph.values) names.claim(value.name);
    graph.values[whole].name = names.claim(name);
    (*fact.shape)[normalise_axis(axis, rank)] = Dim();
    fact.constant = {};
    Node slice;
    slice.op = "Slice";
    slice.opset = model.opsets.try_emplace("", kSliceTakesInputs).first->second;
    slice.inputs = {whole};
    slice.outputs = {graph.outputs[index] = graph.add_value(fact, name)};
    for (const auto& [role, bound] :
         {std::pair("starts", start), std::pair("ends", end), std::pair("axes", axis)}) {
      if (slice.opset < kSliceTakesInputs) {
        slice.attrs.set({role, Ints{bound}});
      } else {
        slice.inputs.push_back(
            graph.add_value(Fact::of(tensor_of(Ints{bound})), names.claim(name + "_" + role)));
      }
    }
    graph.nodes.push_back(std::move(slice));
    return make_network(std::move(model));
  });
}

}  // namespace planish
