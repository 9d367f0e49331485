#include <utility>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "base/memory.hpp"
#include "formats/engine/binary.hpp"
#include "formats/engine/compiled.hpp"
#include "ops/registry.hpp"

namespace planish {
namespace {

// Deeper than any model that can be parsed, and far from the end of the stack.
constexpr size_t kMaxNesting = 256;

constexpr auto expect = Decoder::expect;

bool fits(size_t count, Arity arity) {
  return count >= arity.least && count <= arity.most;
}

/// Checks that every value exists, is defined once, and is defined before it is read.
void check_wiring(const Graph& graph) {
  std::vector<bool> defined;
  for (const ValueInfo& value : graph.values) defined.push_back(static_cast<bool>(value.fact.constant));
  const auto read = [&](ValueId id) { expect(id < defined.size() && defined[id], "a value is not defined"); };
  const auto define = [&](ValueId id) {
    expect(id < defined.size(), "a value does not exist");
    defined[id] = true;
  };
  for (const ValueId id : graph.inputs) define(id);
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) read(id);
    }
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) define(id);
    }
  }
  for (const ValueId id : graph.outputs) read(id);
}

/// The mirror of `compiled_writer.cpp`.
class Reader {
 public:
  Reader(std::string_view structure, Bytes constants) : in_(structure), constants_(std::move(constants)) {}

  Compiled finish() {
    Compiled compiled{.inputs = get_infos(),
                      .outputs = get_infos(),
                      .graph = get_graph(),
                      .overridable_inputs = get_infos(),
                      .plugin_digest = in_.get_string()};
    expect(compiled.inputs.size() == compiled.graph->inputs.size() &&
               compiled.outputs.size() == compiled.graph->outputs.size(),
           "its interface is not that of its graph");
    return compiled;
  }

 private:
  std::vector<TensorInfo> get_infos() {
    std::vector<TensorInfo> infos(in_.get_count());
    for (TensorInfo& info : infos) {
      info.name = in_.get_string();
      get_type(info);
      if (!info.shape) continue;
      for (Dimension& dim : *info.shape) dim = {in_.get<int64_t>(), in_.get_string()};
    }
    return infos;
  }

  DType get_dtype() {
    const auto code = in_.get<uint8_t>();
    return code == 0 ? DType::undefined : dtype_from_code(code);
  }

  template <class Type>
  void get_type(Type& type) {
    type.kind = in_.get_up_to(Type::Kind::map_sequence);
    type.optional = in_.get_bool();
    type.dtype = get_dtype();
    type.key_dtype = get_dtype();
    if (in_.get_bool()) type.shape.emplace(in_.get_count());
  }

  Fact get_fact() {
    if (in_.get_bool()) return Fact::of(get_tensor());
    Fact fact;
    get_type(fact);
    if (!fact.shape) return fact;
    for (Dim& dim : *fact.shape) {
      if (const auto size = in_.get<int64_t>(); size >= 0) dim = size;
    }
    return fact;
  }

  Tensor get_tensor() {
    const DType dtype = dtype_from_code(in_.get<uint8_t>());
    Shape shape = in_.get_list<int64_t>();
    if (dtype == DType::string) return tensor_of(in_.get_strings(), shape);
    const auto offset = in_.get<uint64_t>();
    expect(offset % kAlignment == 0, "a constant is misaligned");
    const Bytes data = constants_.slice(offset, dense_bytes(dtype, shape));
    return {dtype, std::move(shape), data.data(), data.owner};
  }

  Attribute get_attribute() {
    Attribute attribute;
    attribute.name = in_.get_string();
    attribute.kind = in_.get_up_to(Attribute::Kind::type);
    attribute.is_list = in_.get_bool();
    attribute.ints = in_.get_list<int64_t>();
    attribute.floats = in_.get_list<float>();
    attribute.strings = in_.get_strings();
    for (size_t left = in_.get_count(); left > 0; --left) attribute.tensors.push_back(get_tensor());
    if (in_.get_bool()) attribute.graph = get_graph();
    if (in_.get_bool()) attribute.type = std::make_shared<const Fact>(get_fact());
    expect(attribute.is_list || attribute.size() == 1, "an attribute has no value");
    return attribute;
  }

  std::shared_ptr<const Origin> get_origin() {
    const size_t number = in_.get<uint32_t>();
    if (number == origins_.size()) {
      origins_.push_back(std::make_shared<const Origin>(Origin{
          in_.get<int64_t>(), in_.get_string(), in_.get_string(), in_.get<int64_t>(), in_.get_strings()}));
    }
    expect(number < origins_.size(), "a node's origin is missing");
    return origins_[number];
  }

  void get_node(Node& node) {
    node.domain = in_.get_string();
    node.op = in_.get_string();
    node.opset = in_.get<int64_t>();
    node.inputs = in_.get_list<ValueId>();
    node.outputs = in_.get_list<ValueId>();
    node.capture_count = in_.get<uint32_t>();
    for (size_t left = in_.get_count(); left > 0; --left) node.attrs.set(get_attribute());
    node.origin = get_origin();
    for (size_t left = in_.get_count(); left > 0; --left) {
      expect(node.absorbed.emplace_back(get_origin()) != nullptr, "a node's origin is missing");
    }

    node.def = find_operator(node.domain, node.op, node.opset);
    if (node.def == nullptr) {
      throw Error(
          {diagnose(node, ErrorCode::missing_plugin, "no plugin gives this version of the operator")});
    }
    expect(node.capture_count <= node.inputs.size() && fits(node.own_inputs().size(), node.def->inputs) &&
               fits(node.outputs.size(), node.def->outputs),
           "a node does not fit its operator");
  }

  std::shared_ptr<const Graph> get_graph() {
    expect(++depth_ <= kMaxNesting, "its subgraphs are nested too deeply");
    const auto graph = std::make_shared<Graph>();
    graph->name = in_.get_string();
    for (size_t left = in_.get_count(); left > 0; --left) {
      graph->values.push_back({in_.get_string(), get_fact()});
    }
    graph->inputs = in_.get_list<ValueId>();
    graph->outputs = in_.get_list<ValueId>();
    for (size_t left = in_.get_count(); left > 0; --left) get_node(graph->nodes.emplace_back());
    check_wiring(*graph);
    --depth_;
    return graph;
  }

  Decoder in_;
  Bytes constants_;
  std::vector<std::shared_ptr<const Origin>> origins_{nullptr};
  size_t depth_ = 0;
};

}  // namespace

Compiled read_compiled(const Bytes& section) {
  // Only bytes that a caller lends can be misaligned.
  if (reinterpret_cast<uintptr_t>(section.data()) % kAlignment != 0) {
    return read_compiled(Bytes::copy(section.view));
  }
  const Bytes structure = section.slice(sizeof(uint64_t), Decoder(section.view).get<uint64_t>());
  const size_t start = align_up(sizeof(uint64_t) + structure.size());
  return Reader(structure.view, section.slice(start, section.size() - start)).finish();
}

}  // namespace planish
