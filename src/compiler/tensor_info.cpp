// The types of inputs and outputs, as the public interface gives them.
#include <array>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "compiler/network_impl.hpp"
#include "formats/overridable.hpp"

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

std::vector<TensorInfo> describe_overridable(const Model& model) {
  const Ids defaults = overridable_values(model);
  std::vector<TensorInfo> infos;
  for (const auto& [name, declared] : model.overridable) {
    const DType dtype = model.graph.fact(defaults[infos.size()]).dtype;
    TensorInfo& info = infos.emplace_back(describe(name, declared));
    // A file may leave the type out.
    info.kind = TensorInfo::Kind::tensor;
    info.dtype = dtype;
  }
  return infos;
}

std::vector<TensorInfo> with_dims(std::vector<TensorInfo> infos, const std::map<std::string, int64_t>& dims) {
  for (TensorInfo& info : infos) {
    if (!info.shape) continue;
    for (Dimension& dimension : *info.shape) {
      const auto given = dimension.symbol.empty() ? dims.end() : dims.find(dimension.symbol);
      if (given != dims.end()) dimension = {.size = given->second};
    }
  }
  return infos;
}

void fix_dims(const std::map<std::string, int64_t>& dims, std::vector<TensorInfo>& inputs,
              std::vector<TensorInfo>& outputs) {
  std::set<std::string> symbols;
  for (auto* infos : {&inputs, &outputs}) {
    for (const TensorInfo& info : *infos) {
      if (!info.shape) continue;
      for (const Dimension& dimension : *info.shape) {
        if (!dimension.symbol.empty()) symbols.insert(dimension.symbol);
      }
    }
    *infos = with_dims(std::move(*infos), dims);
  }
  for (const auto& [name, size] : dims) {
    if (size < 0) fail(ErrorCode::invalid_option, "the dimension {} cannot be {}", name, size);
    if (symbols.contains(name)) continue;
    fail(ErrorCode::invalid_option, "the model has no dimension named \"{}\"; it has {}", name,
         symbols.empty() ? "no symbolic dimensions" : text("{}", fmt::join(symbols, ", ")));
  }
}

}  // namespace planish
