// Describing a model: `inspect`, and the types of inputs and outputs.
#include <set>
#include <utility>

#include "api/engine_impl.hpp"
#include "api/network_impl.hpp"
#include "base/fail.hpp"
#include "formats/epcontext.hpp"
#include "formats/nnef/files.hpp"
#include "formats/nnef/reading/reader.hpp"
#include "formats/onnx/reader.hpp"

namespace planish {
namespace {

// The two enumerations list the same kinds in the same order.
static_assert(static_cast<int>(TensorInfo::Kind::map_sequence) == static_cast<int>(Fact::Kind::map_sequence));

Dimension dimension_of(const Dim& dim) {
  if (dim.is_constant()) return {.size = dim.value()};
  if (const auto name = dim.symbol_name()) return {.symbol = *name};
  // Unknowns, and sizes that depend on data, are spelled with a question mark.
  const std::string spelling = to_string(dim);
  return {.symbol = spelling.find('?') == std::string::npos ? spelling : ""};
}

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
                 .data_files = {totals.data_files.begin(), totals.data_files.end()}};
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

std::string_view to_string(TensorInfo::Kind kind) {
  static constexpr std::array kNames{"unknown", "tensor", "sequence", "map", "map_sequence"};
  return kNames.at(static_cast<size_t>(kind));
}

Fact fact_of(const TensorInfo& info) {
  Fact fact = Fact::tensor(info.dtype);
  fact.kind = static_cast<Fact::Kind>(info.kind);
  fact.optional = info.optional;
  fact.key_dtype = info.key_dtype;
  if (info.shape) {
    Dims& dims = fact.shape.emplace();
    for (const auto& [size, symbol] : *info.shape) {
      dims.push_back(size >= 0 ? Dim(size) : symbol.empty() ? Dim() : Dim::symbol(symbol));
    }
  }
  return fact;
}

std::string to_string(const TensorInfo& info) {
  return to_string(fact_of(info));
}

TensorInfo describe(std::string name, const Fact& fact) {
  TensorInfo info{std::move(name), static_cast<TensorInfo::Kind>(fact.kind), fact.optional, fact.dtype,
                  fact.key_dtype};
  if (fact.shape) {
    info.shape.emplace();
    for (const Dim& dim : *fact.shape) info.shape->push_back(dimension_of(dim));
  }
  return info;
}

std::vector<TensorInfo> describe(const Graph& graph, const Ids& ids) {
  std::vector<TensorInfo> infos;
  for (const ValueId id : ids) infos.push_back(describe(graph.values[id].name, graph.fact(id)));
  return infos;
}

void fix_dims(const std::map<std::string, int64_t>& dims, std::vector<TensorInfo>& inputs,
              std::vector<TensorInfo>& outputs) {
  std::set<std::string> symbols;
  for (auto* infos : {&inputs, &outputs}) {
    for (TensorInfo& info : *infos) {
      if (!info.shape) continue;
      for (Dimension& dimension : *info.shape) {
        if (dimension.symbol.empty()) continue;
        symbols.insert(dimension.symbol);
        if (const auto given = dims.find(dimension.symbol); given != dims.end())
          dimension = {.size = given->second};
      }
    }
  }
  for (const auto& [name, size] : dims) {
    if (size < 0) fail(ErrorCode::invalid_option, "the dimension {} cannot be {}", name, size);
    if (symbols.contains(name)) continue;
    std::string real_ones;
    for (const std::string& symbol : symbols) real_ones += (real_ones.empty() ? "" : ", ") + symbol;
    fail(ErrorCode::invalid_option, "the model has no dimension named \"{}\"; it has {}", name,
         symbols.empty() ? "no symbolic dimensions" : real_ones);
  }
}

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
    return info;
  });
}

}  // namespace planish
