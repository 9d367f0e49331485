// The document: its extensions, inputs and outputs.
#include "formats/nnef/writing/writer.hpp"

#include <set>

#include "formats/nnef/files.hpp"
#include "formats/nnef/identifiers.hpp"
#include "formats/nnef/tensor_file.hpp"
#include "formats/nnef/writing/lowering.hpp"
#include "formats/nnef/writing/statements.hpp"

namespace planish::nnef {

Members write_model(Graph graph, const std::vector<std::string>& names, NnefDialect dialect) {
  lower(graph, dialect);
  Output output{dialect == NnefDialect::tract};
  Statements statements(graph, output);
  std::set<std::string> symbols;
  for (const ValueId id : graph.inputs) {
    for (const Dim& size : statements.shape(id)) {
      if (!size.is_constant() && symbols.insert(to_string(size)).second) output.names.claim(to_string(size));
    }
  }
  Words inputs;
  Words outputs;
  for (const std::string& name : names) {
    (inputs.size() < graph.inputs.size() ? inputs : outputs)
        .push_back(output.names.claim(as_identifier(name)));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph.inputs[i];
    const std::string shape = list(statements.shape(id));
    const DType dtype = graph.fact(id).dtype;
    statements.set_name(
        id, statements.emit(output.is_tract ? text("tract_core_external(shape = {}, datum_type = '{}')",
                                                   shape, type_name(dtype))
                                            : text("external<{}>(shape = {})", generic(dtype), shape),
                            inputs[i]));
  }
  statements.write_nodes();
  if (!output.problems.empty()) throw Error(std::move(output.problems));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string value = statements.name(graph.outputs[i]);
    statements.emit(output.is_tract ? value : text("copy({})", value), outputs[i]);
  }
  std::string head = output.is_tract ? "extension tract_registry tract_core;\n" : "";
  for (const std::string& symbol : symbols) head += text("extension tract_symbol {};\n", symbol);
  output.files[kGraphFile] =
      Bytes::of(text("version 1.0;\n{}\n{}graph network({}) -> ({})\n{{\n{}}}\n", head, output.fragments,
                     fmt::join(inputs, ", "), fmt::join(outputs, ", "), statements.body()));
  return std::move(output.files);
}

}  // namespace planish::nnef
