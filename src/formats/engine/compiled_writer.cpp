#include <map>

#include "formats/engine/binary.hpp"
#include "formats/engine/compiled.hpp"

namespace planish {
namespace {

/// Writes the structure, and collects the constants that go after it. `compiled_reader.cpp` is its mirror.
class Writer {
 public:
  Rope finish(const Compiled& compiled) {
    put_infos(compiled.inputs);
    put_infos(compiled.outputs);
    put_graph(*compiled.graph);
    put_infos(compiled.overridable_inputs);
    out_.put(compiled.plugin_digest);
    Encoder size;
    size.put<uint64_t>(out_.bytes().size());
    Rope section(Bytes::of(size.bytes() + out_.bytes()));
    section.pad();
    section.append(constants_);
    return section;
  }

 private:
  void put_infos(const std::vector<TensorInfo>& infos) {
    out_.put_count(infos.size());
    for (const TensorInfo& info : infos) {
      out_.put(info.name);
      put_type(info);
      if (!info.shape) continue;
      for (const Dimension& dim : *info.shape) {
        out_.put(dim.size);
        out_.put(dim.symbol);
      }
    }
  }

  /// What a `Fact` and a `TensorInfo` have in common, up to the rank.
  void put_type(const auto& type) {
    out_.put(type.kind);
    out_.put(type.optional);
    out_.put(type.dtype);
    out_.put(type.key_dtype);
    out_.put(type.shape.has_value());
    if (type.shape) out_.put_count(type.shape->size());
  }

  void put_fact(const Fact& fact) {
    out_.put(static_cast<bool>(fact.constant));
    if (fact.constant) return put_tensor(fact.constant);
    put_type(fact);
    if (!fact.shape) return;
    for (const Dim& dim : *fact.shape) out_.put(dim.is_constant() ? dim.value() : int64_t{-1});
  }

  void put_tensor(const Tensor& tensor) {
    out_.put(tensor.dtype());
    out_.put(tensor.shape());
    if (tensor.dtype() == DType::string) {
      const auto strings = tensor.values<std::string>();
      return out_.put(std::vector(strings.begin(), strings.end()));
    }
    const auto [place, is_new] = offsets_.try_emplace({tensor.raw(), tensor.byte_size()});
    if (is_new) {
      const std::string_view data(static_cast<const char*>(tensor.raw()), tensor.byte_size());
      place->second = constants_.pad();
      constants_.append(Bytes{data, tensor.owner()});
    }
    out_.put(place->second);
  }

  void put_attribute(const Attribute& attribute) {
    out_.put(attribute.name);
    out_.put(attribute.kind);
    out_.put(attribute.is_list);
    out_.put(attribute.ints);
    out_.put(attribute.floats);
    out_.put(attribute.strings);
    out_.put_count(attribute.tensors.size());
    for (const Tensor& tensor : attribute.tensors) put_tensor(tensor);
    out_.put(attribute.graph != nullptr);
    if (attribute.graph) put_graph(*attribute.graph);
    out_.put(attribute.type != nullptr);
    if (attribute.type) put_fact(*attribute.type);
  }

  /// Origins are numbered from 1 as they are met, and spelled out the first time.
  void put_origin(const std::shared_ptr<const Origin>& origin) {
    if (!origin) return out_.put_count(0);
    const auto [place, is_new] = origins_.try_emplace(origin.get(), origins_.size() + 1);
    out_.put_count(place->second);
    if (!is_new) return;
    out_.put(origin->index);
    out_.put(origin->name);
    out_.put(origin->op);
    out_.put(origin->opset);
    out_.put(origin->path);
  }

  void put_node(const Node& node) {
    out_.put(node.domain);
    out_.put(node.op);
    out_.put(node.opset);
    out_.put(node.inputs);
    out_.put(node.outputs);
    out_.put_count(node.capture_count);
    out_.put_count(node.attrs.size());
    for (const Attribute& attribute : node.attrs) put_attribute(attribute);
    put_origin(node.origin);
    out_.put_count(node.absorbed.size());
    for (const auto& origin : node.absorbed) put_origin(origin);
  }

  void put_graph(const Graph& graph) {
    out_.put(graph.name);
    out_.put_count(graph.values.size());
    for (const ValueInfo& value : graph.values) {
      out_.put(value.name);
      put_fact(value.fact);
    }
    out_.put(graph.inputs);
    out_.put(graph.outputs);
    out_.put_count(graph.nodes.size());
    for (const Node& node : graph.nodes) put_node(node);
  }

  Encoder out_;
  Rope constants_;
  std::map<std::pair<const void*, size_t>, uint64_t> offsets_;
  std::map<const Origin*, size_t> origins_;
};

}  // namespace

Rope write_compiled(const Compiled& compiled) {
  return Writer().finish(compiled);
}

}  // namespace planish
