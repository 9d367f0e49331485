// Scan as tract_core_scan, with a fragment for its body.
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "formats/nnef/writing/statements.hpp"

namespace planish::nnef {

/// tract's body sees each scanned tensor with its axis still there.
void write_scan(Statements& statements, const Node& node) {
  const Graph& graph = node.attrs.get_graph("body");
  const size_t own = node.own_inputs().size();
  const size_t states = own - static_cast<size_t>(node.attrs.get_int("num_scan_inputs"));
  const auto entry = [&](std::string_view key, size_t i) {
    return node.attrs.has(key) ? node.attrs.get_ints(key)[i - states] : 0;
  };
  const auto axis = [&](std::string_view key, size_t i, size_t rank) {
    return normalise_axis(entry(key, i), rank);
  };
  Output& output = statements.output();
  Statements inner(graph, output, &statements);
  Words parameters, results, scanned, whole, carried, outputs,
      targets;  // NOLINT(readability-isolate-declaration)
  for (size_t i = 0; i < graph.outputs.size(); ++i) results.push_back(output.names.claim("result"));
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const std::string parameter = parameters.emplace_back(output.names.claim("parameter"));
    const std::string pair = text("'{}', {}", parameter, statements.name(node.inputs[i]));
    inner.set_name(graph.inputs[i], parameter);
    if (i < states) {
      carried.push_back(text("({}, '{}')", pair, results[i]));
    } else if (i < own) {
      const size_t along = axis("scan_input_axes", i, statements.shape(node.inputs[i]).size());
      scanned.push_back(text("({}, {}, {})", pair, along, entry("scan_input_directions", i) != 0 ? -1 : 1));
      inner.set_name(graph.inputs[i], inner.emit(text("squeeze({}, axes = [{}])", parameter, along)));
    } else {
      whole.push_back(text("({})", pair));
    }
  }
  inner.write_nodes();
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string value = inner.name(graph.outputs[i]);
    const size_t along =
        i < states ? 0 : axis("scan_output_axes", i, inner.shape(graph.outputs[i]).size() + 1);
    inner.emit(i < states ? value : text("unsqueeze({}, axes = [{}])", value, along), results[i]);
    if (node.output(i) == kNoValue) continue;
    const bool backwards = i >= states && entry("scan_output_directions", i) != 0;
    outputs.push_back(
        text("('{}', '{}', {}, {})", results[i], i < states ? "last" : "full", along, backwards ? -1 : 1));
    statements.set_name(node.outputs[i], targets.emplace_back(output.names.claim("scanned")));
  }
  for (const std::string& weights : inner.borrowed())
    whole.push_back(text("('{0}', {0})", parameters.emplace_back(weights)));
  for (Words* declared : {&parameters, &results}) {
    for (std::string& word : *declared) word += ": tensor<scalar>";
  }
  const std::string fragment = output.names.claim("scan_body");
  output.fragments += text("fragment {}({}) -> ({})\n{{\n{}}}\n\n", fragment, fmt::join(parameters, ", "),
                           fmt::join(results, ", "), inner.body());
  statements.emit(text("tract_core_scan(body = '{}', scan = [{}], full = [{}], state = [{}], output = [{}], "
                       "reset_every_turn = true)",
                       fragment, fmt::join(scanned, ", "), fmt::join(whole, ", "), fmt::join(carried, ", "),
                       fmt::join(outputs, ", ")),
                  targets.size() == 1 ? targets[0] : text("({})", fmt::join(targets, ", ")));
}

}  // namespace planish::nnef
