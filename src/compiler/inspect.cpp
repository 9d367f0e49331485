// Describing a model without building it.
#include <utility>

#include "base/fail.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/network_impl.hpp"
#include "formats/epcontext.hpp"
#include "formats/nnef/files.hpp"
#include "formats/nnef/reading/reader.hpp"
#include "formats/nnef/tensor_file.hpp"
#include "formats/onnx/reader.hpp"

namespace planish {
namespace {

void count_operators(const Graph& graph, ModelInfo& info) {
  for_each_node(graph, [&](const Node& node) { ++info.operators[qualified_name(node.domain, node.op)]; });
}

ModelInfo inspect_onnx(std::string_view name, const Bytes& file) {
  onnx::TensorReader tensors(file, nullptr);
  Model model = onnx::read_model(name, file.view, tensors);
  const onnx::WeightTotals& totals = tensors.totals();
  ModelInfo info{.ir_version = model.ir_version,
                 .opsets = std::move(model.opsets),
                 .producer_name = std::move(model.producer_name),
                 .producer_version = std::move(model.producer_version),
                 .metadata = std::move(model.metadata),
                 .inputs = describe(model.graph, model.graph.inputs),
                 .outputs = describe(model.graph, model.graph.outputs),
                 .parameter_count = totals.elements,
                 .weight_bytes = totals.bytes,
                 .file_bytes = static_cast<int64_t>(file.size()),
                 .data_files = {totals.data_files.begin(), totals.data_files.end()},
                 .overridable_inputs = describe_overridable(model),
                 .domain = model.domain,
                 .model_version = model.model_version,
                 .description = model.doc_string,
                 .graph_name = model.graph.name,
                 .graph_description = model.graph_doc_string};
  count_operators(model.graph, info);
  if (info.operators.contains(std::string(epcontext::kOperator)))
    info.ep_contexts = epcontext::list_nodes(file.view);
  if (!info.ep_contexts.empty()) info.format = Format::epcontext;
  return info;
}

ModelInfo inspect_nnef(std::string_view name, const Bytes& file) {
  const Members files = nnef::unpack(name, file.view);
  const Graph graph = nnef::read_model(files).graph;
  ModelInfo info{.format = Format::nnef,
                 .inputs = describe(graph, graph.inputs),
                 .outputs = describe(graph, graph.outputs),
                 .file_bytes = static_cast<int64_t>(file.size())};
  for (const auto& [path, content] : files) {
    if (!path.ends_with(".dat")) continue;
    const Tensor tensor = nnef::read_tensor(path, content);
    info.parameter_count += tensor.size();
    info.weight_bytes += static_cast<int64_t>(tensor.byte_size());
  }
  count_operators(graph, info);
  return info;
}

}  // namespace

std::string ModelInfo::ir_version_string() const {
  // ONNX packs a semantic version into 16, 16 and 32 bits.
  const auto bits = static_cast<uint64_t>(ir_version);
  return text("{}.{}.{}", bits >> 48, (bits >> 32) & 0xFFFF, bits & 0xFFFFFFFF);
}

ModelInfo inspect_blob(const Blob& blob) {
  return blob.name == kNnefBlob ? inspect_nnef("the model", blob.bytes)
                                : inspect_onnx("the model", blob.bytes);
}

ModelInfo inspect(const Source& source, const InspectOptions& options) {
  return checking_memory([&] {
    const OpenSource open(source);
    ModelInfo info = open.format() == Format::engine ? inspect_engine(open)
                     : open.format() == Format::nnef ? inspect_nnef(open.name(), open.map())
                                                     : inspect_onnx(open.name(), open.map());
    fix_dims(options.dims, info.inputs, info.outputs);
    info.overridable_inputs = with_dims(std::move(info.overridable_inputs), options.dims);
    return info;
  });
}

}  // namespace planish
