#include "planish/nnef.hpp"

#include "base/fail.hpp"
#include "base/save.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "formats/names.hpp"
#include "formats/nnef/files.hpp"
#include "formats/nnef/identifiers.hpp"
#include "formats/nnef/writing/writer.hpp"
#include "ops/builder.hpp"
#include "passes/passes.hpp"

namespace planish {
namespace {

void set_input_shapes(Graph& graph, const std::vector<TensorInfo>& inputs, const NnefOptions& options) {
  UniqueNames taken;
  const Dim batch = options.batch ? Dim(*options.batch) : Dim::symbol(taken.claim("N"));
  std::map<std::string, Dim> symbols;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& input = inputs[i];
    if (!input.shape) fail(ErrorCode::invalid_model, "NNEF needs the rank of the input {}", input.name);
    Dims& shape = graph.fact(graph.inputs[i]).shape.emplace();
    for (const auto& [size, symbol] : *input.shape) {
      const std::string name = symbol.empty() ? text("{}_{}", input.name, shape.size()) : symbol;
      if (shape.empty() && size >= 0 && options.batch && size != *options.batch) {
        fail(ErrorCode::invalid_option, "the batch of the input {} is fixed at {}", input.name, size);
      }
      if (size < 0 && !symbols.contains(name))
        symbols[name] = shape.empty() ? batch : Dim::symbol(taken.claim(nnef::as_identifier(name)));
      shape.push_back(size >= 0 ? Dim(size) : shape.empty() ? batch : symbols[name]);
      if (options.dialect == NnefDialect::khronos && !shape.back().is_constant()) {
        fail(ErrorCode::invalid_option,
             "the khronos dialect needs a size for the dimension {} of the input {}", name, input.name);
      }
    }
  }
}

Members files_of(const Network& network, const NnefOptions& options) {
  if (options.batch && *options.batch < 1)
    fail(ErrorCode::invalid_option, "the batch cannot be {}", *options.batch);
  std::vector<TensorInfo> inputs = network.inputs();
  std::vector<TensorInfo> outputs = network.outputs();
  fix_dims(options.dims, inputs, outputs);
  Graph graph = network.impl().model.graph;
  set_input_shapes(graph, inputs, options);
  normalise(graph);
  // NNEF has no MatMul with quantised weights, so those are left to be folded into floats.
  optimise(graph, {"block-weights"});
  std::vector<std::string> names;
  for (const auto* infos : {&inputs, &outputs}) {
    for (const TensorInfo& info : *infos) names.push_back(info.name);
  }
  return nnef::write_model(std::move(graph), names, options.dialect);
}

}  // namespace

std::vector<std::byte> to_nnef(const Network& network, const NnefOptions& options) {
  return checking_memory([&] {
    const std::string tar = nnef::pack(files_of(network, options));
    const auto bytes = std::as_bytes(std::span(tar));
    return std::vector(bytes.begin(), bytes.end());
  });
}

void export_nnef(const Network& network, const std::string& path, const NnefOptions& options,
                 bool overwrite) {
  checking_memory([&] {
    const Members files = files_of(network, options);
    const bool gzip = path.ends_with(".tgz") || path.ends_with(".gz");
    if (gzip || path.ends_with(".tar")) {
      write_file(path, nnef::pack(files, gzip), overwrite);
    } else {
      nnef::write_folder(path, files, overwrite);
    }
  });
}

}  // namespace planish
