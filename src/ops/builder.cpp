#include "ops/builder.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/convert.hpp"
#include "base/snapshot.hpp"
#include "ops/deferred.hpp"
#include "ops/evaluate.hpp"
#include "ops/registry.hpp"
#include "ops/unsupported.hpp"

namespace planish {
namespace {

// Folding may turn int8 weights into floats, or make a modest table, but must not inflate a model.
constexpr size_t kFoldGrowth = 8;
constexpr size_t kFoldAllowance = size_t{4} << 20;

/// Evaluates within a budget, which also stops results whose size only the kernel knows.
class Folder : public Interpreter {
 public:
  explicit Folder(size_t budget) : budget_(budget) {}

  Tensor allocate(DType dtype, Shape shape) override {
    budget_ -= checked_bytes(dtype, shape);
    return Interpreter::allocate(dtype, std::move(shape));
  }

  size_t checked_bytes(DType dtype, const Shape& shape) const {
    const size_t bytes = dense_bytes(dtype, shape);
    if (bytes > budget_) fail(ErrorCode::limit_exceeded, "too large to fold");
    return bytes;
  }

 private:
  size_t budget_;
};

const OpDef& definition_of(const Node& node) {
  if (const OpDef* def = find_operator(node.domain, node.op, node.opset)) return *def;
  fail(ErrorCode::unsupported_operator, "{}", why_unsupported(node));
}

void check_count(std::string_view what, size_t count, Arity arity) {
  require(count >= arity.least, "needs at least {} {}, but has {}", arity.least, what, count);
  require(count <= arity.most, "takes at most {} {}, but has {}", arity.most, what, count);
}

void check_signature(Node& node) {
  const OpDef& def = *node.def;
  while (node.inputs.size() > def.inputs.least && node.inputs.back() == kNoValue) node.inputs.pop_back();
  check_count("inputs", node.own_inputs().size(), def.inputs);
  check_count("outputs", node.outputs.size(), def.outputs);
}

/// A subgraph that the operator does not take would stay unchecked, for passes to stumble on.
void specialise_subgraphs(const Builder& builder, Node& node) {
  std::vector<std::shared_ptr<const Graph>> originals;
  for (const Attribute& attribute : node.attrs) originals.push_back(attribute.graph);
  if (node.def->specialise != nullptr) node.def->specialise(builder, node);
  for (const Attribute& attribute : node.attrs) {
    require(!attribute.graph || std::ranges::count(originals, attribute.graph) == 0,
            "takes no subgraph named {}", attribute.name);
  }
}

/// Naming a size that depends on data lets later nodes see that two values share it. A value that is inferred
/// again keeps its names, so that what was known of later values still agrees with it.
void name_unknown_sizes(Fact& fact, const Fact& earlier) {
  if (!fact.shape || fact.kind != Fact::Kind::tensor) return;
  Dims& shape = *fact.shape;
  const bool has_names = earlier.shape && earlier.shape->size() == shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].is_unknown() && has_names) shape[axis] = (*earlier.shape)[axis];
    if (shape[axis].is_unknown()) shape[axis] = Dim::fresh_symbol();
  }
}

bool is_float16(const Value& value) {
  return value.is_tensor() && value.tensor().dtype() == DType::float16;
}

bool holds_float16_infinity(const Value& value) {
  if (!is_float16(value)) return false;
  const std::span bits(static_cast<const uint16_t*>(value.tensor().raw()), value.tensor().size());
  return std::ranges::any_of(bits, [](uint16_t element) { return (element & 0x7fff) == 0x7c00; });
}

/// Such a result may fit in float32, which the node will compute in if it is not folded yet.
bool overflows_float16(const Node& node, std::span<const Value> inputs, std::span<const Value> results) {
  return !node.def->is_view && !node.is("DequantizeLinear") && std::ranges::any_of(inputs, is_float16) &&
         std::ranges::any_of(results, holds_float16_infinity) &&
         std::ranges::none_of(inputs, holds_float16_infinity);
}

int64_t newest_opset(const OpDef& def) {
  if (def.domain.empty()) return kLatestOpset;
  return def.domain == kMlDomain ? kLatestMlOpset : def.since;
}

}  // namespace

Builder::Builder(Graph& graph) : graph_(graph), uses_(graph.values.size()), live_(graph.nodes.size()) {}

const Fact& Builder::fact(ValueId id) const {
  require(id != kNoValue, "a required input is missing");
  return graph_.fact(id);
}

const Dims& Builder::shape(ValueId id) const {
  const std::optional<Dims>& known = fact(id).shape;
  if (!known) throw Undetermined{};
  return *known;
}

const Tensor* Builder::constant(ValueId id) const {
  return id != kNoValue && fact(id).constant ? &fact(id).constant : nullptr;
}

const Node* Builder::producer(ValueId id) const {
  return id == kNoValue || uses_[id].producer == SIZE_MAX ? nullptr : &graph_.nodes[uses_[id].producer];
}

size_t Builder::reader_count(ValueId id) const {
  return id == kNoValue ? 0 : uses_[id].readers;
}

ValueId Builder::add_value(Fact fact) {
  uses_.emplace_back();
  return graph_.add_value(std::move(fact));
}

ValueId Builder::add_input(Fact fact, std::string name) {
  const ValueId id = add_value(std::move(fact));
  graph_.values[id].name = std::move(name);
  graph_.inputs.push_back(id);
  return id;
}

ValueId Builder::add_constant(const Tensor& tensor) {
  return add_value(Fact::of(aligned(tensor)));
}
ValueId Builder::add_ints(const Ints& values) {
  return add_constant(tensor_of(values));
}
ValueId Builder::add_scalar(double value, DType dtype) {
  return add_constant(scalar_tensor(value, dtype));
}

ValueId Builder::op(std::string_view qualified_op, Ids inputs, Attributes attrs) {
  return op(qualified_op, std::move(inputs), std::move(attrs), 1).front();
}

Ids Builder::op(std::string_view qualified_op, Ids inputs, Attributes attrs, size_t output_count) {
  Node node;
  const size_t split = qualified_op.find("::");
  if (split != std::string_view::npos) node.domain = qualified_op.substr(0, split);
  node.op = qualified_op.substr(split == std::string_view::npos ? 0 : split + 2);
  node.def = find_newest_operator(node.domain, node.op);
  if (node.def == nullptr) fail(ErrorCode::internal, "there is no operator {} to emit", qualified_op);
  node.opset = newest_opset(*node.def);
  node.inputs = std::move(inputs);
  node.attrs = std::move(attrs);
  node.origin = origin_;
  for (size_t i = 0; i < output_count; ++i) node.outputs.push_back(add_value({}));
  return emit(std::move(node), fold_bytes_);
}

Ids Builder::copy(const Node& node, Ids inputs) {
  Node twin = node;
  twin.inputs = std::move(inputs);
  for (ValueId& id : twin.outputs) {
    if (id != kNoValue) id = add_value({});
  }
  return emit(std::move(twin), fold_bytes_);
}

Ids Builder::inline_graph(const Graph& graph, const Ids& inputs) {
  require(inputs.size() == graph.inputs.size(), "a subgraph takes {} inputs, but is given {}",
          graph.inputs.size(), inputs.size());
  Ids ours(graph.values.size(), kNoValue);
  for (size_t i = 0; i < inputs.size(); ++i) ours[graph.inputs[i]] = inputs[i];
  const auto translate = [&](Ids ids) {
    for (ValueId& id : ids) {
      if (id == kNoValue) continue;
      if (ours[id] == kNoValue && graph.fact(id).constant) ours[id] = add_constant(graph.fact(id).constant);
      id = ours[id];
    }
    return ids;
  };
  for (const Node& node : graph.nodes) {
    try {
      const Ids results = copy(node, translate(node.inputs));
      for (size_t i = 0; i < results.size(); ++i) {
        if (node.output(i) != kNoValue) ours[node.outputs[i]] = results[i];
      }
    } catch (const Error& error) {
      throw Error(diagnose(node, error));
    }
  }
  return translate(graph.outputs);
}

Ids Builder::expand(const Node& node, size_t fold_bytes) {
  const auto outer_origin = std::exchange(origin_, node.origin);
  const size_t outer_fold_bytes = std::exchange(fold_bytes_, fold_bytes);
  Ids results;
  try {
    results = node.def->expand(*this, node);
  } catch (const Undetermined&) {
    results.clear();
  }
  origin_ = outer_origin;
  fold_bytes_ = outer_fold_bytes;
  return results;
}

bool Builder::fold(const Node& node, std::vector<Fact>& facts, size_t fold_bytes) const {
  if (node.def->is_random || node.has_subgraphs()) return false;
  if (std::ranges::all_of(facts, [](const Fact& fact) { return static_cast<bool>(fact.constant); }))
    return true;
  if (node.def->run == nullptr && !node.def->is_view) return false;
  if (!std::ranges::all_of(facts, &Fact::is_tensor)) return false;
  // However small they are, quantised weights wait for the passes that can use them as they are.
  if (fold_bytes != SIZE_MAX && node.is("DequantizeLinear") && facts[0].shape && facts[0].shape->size() > 1)
    return false;
  std::vector<Value> inputs;
  size_t input_bytes = 0;
  for (const ValueId id : node.inputs) {
    const Tensor* tensor = constant(id);
    if (id != kNoValue && tensor == nullptr) return false;
    inputs.emplace_back(tensor != nullptr ? *tensor : Tensor());
    input_bytes += tensor != nullptr ? tensor->byte_size() : 0;
  }
  if (input_bytes > fold_bytes && !node.def->is_view) return false;
  std::vector<Value> results(facts.size());
  try {
    Folder folder(std::min(fold_bytes, kFoldGrowth * input_bytes + kFoldAllowance));
    // Many kernels work in memory of their own, and ask for the result's last.
    for (const Fact& fact : facts) {
      if (fact.is_concrete() && !node.def->is_view) folder.checked_bytes(fact.dtype, to_shape(*fact.shape));
    }
    run_reference(node, inputs, facts, results, folder);
  } catch (const Error&) {
    // Too large; or wrong, which is an error only if the node is ever run.
    return false;
  }
  if (overflows_float16(node, inputs, results)) return false;
  for (size_t i = 0; i < facts.size(); ++i) facts[i] = Fact::of(results[i]);
  return true;
}

Ids Builder::emit(Node node, size_t fold_bytes) {
  if (node.def == nullptr) node.def = &definition_of(node);
  check_signature(node);
  if (node.def->expand != nullptr) {
    const bool can_wait = node.def->infer == nullptr && !node.has_subgraphs();
    if (!can_wait || !has_untyped_input(*this, node)) {
      if (Ids results = expand(node, fold_bytes); !results.empty()) return results;
    }
    if (can_wait) node = deferred(std::move(node));
    require(node.def->infer != nullptr, "needs the ranks or sizes of its inputs when the engine is built");
  }
  if (node.def->specialise != nullptr || node.has_subgraphs()) specialise_subgraphs(*this, node);
  if (node.def->infer == nullptr) fail(ErrorCode::internal, "the operator has no shape rule");

  std::vector<const Fact*> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) inputs.push_back(id == kNoValue ? nullptr : &fact(id));
  std::vector<Fact> facts = infer_node(node, inputs);
  const bool folded = fold(node, facts, fold_bytes);
  for (size_t i = 0; i < facts.size(); ++i) {
    if (node.outputs[i] == kNoValue) continue;
    if (!folded) facts[i].constant = {};
    name_unknown_sizes(facts[i], graph_.fact(node.outputs[i]));
    graph_.fact(node.outputs[i]) = std::move(facts[i]);
  }
  Ids results = node.outputs;
  if (!folded) append(std::move(node));
  return results;
}

void Builder::append(Node node) {
  bool is_read = false;
  for (const ValueId id : node.outputs) {
    if (id == kNoValue) continue;
    uses_[id].producer = graph_.nodes.size();
    is_read = is_read || uses_[id].readers > 0;
  }
  live_.push_back(is_read);
  graph_.nodes.push_back(std::move(node));
  if (!is_read) return;
  for (const ValueId id : graph_.nodes.back().inputs) add_readers(id, 1);
}

void Builder::add_readers(ValueId id, size_t count) {
  if (id == kNoValue || count == 0) return;
  uses_[id].readers += count - 1;
  for (Ids pending{id}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (next == kNoValue) continue;
    Use& use = uses_[next];
    ++use.readers;
    if (use.producer == SIZE_MAX || live_[use.producer]) continue;
    live_[use.producer] = true;
    const Ids& inputs = graph_.nodes[use.producer].inputs;
    pending.insert(pending.end(), inputs.begin(), inputs.end());
  }
}

void Builder::remove_reader(ValueId id, std::vector<size_t>& died) {
  for (Ids pending{id}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (next == kNoValue) continue;
    Use& use = uses_[next];
    if (--use.readers > 0) continue;
    if (use.producer == SIZE_MAX) {
      free_if_large(next);
      continue;
    }
    const Node& node = graph_.nodes[use.producer];
    if (std::ranges::any_of(node.outputs, [&](ValueId output) { return reader_count(output) > 0; })) continue;
    live_[use.producer] = false;
    died.push_back(use.producer);
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }
}

void Builder::free_if_large(ValueId id) {
  Tensor& constant = graph_.fact(id).constant;
  if (!is_large_constant(constant) || std::ranges::count(graph_.inputs, id) > 0) return;
  evict(std::exchange(constant, {}).owner());
  uses_[id].is_freed = true;
}

bool Builder::needs_freed(Ids values) const {
  std::unordered_set<size_t> visited;
  while (!values.empty()) {
    const ValueId id = values.back();
    values.pop_back();
    if (id == kNoValue) continue;
    const Use& use = uses_[id];
    if (use.is_freed) return true;
    // The inputs of a live node have a reader, and so have not been freed.
    if (use.producer == SIZE_MAX || live_[use.producer] || !visited.insert(use.producer).second) continue;
    const Ids& inputs = graph_.nodes[use.producer].inputs;
    values.insert(values.end(), inputs.begin(), inputs.end());
  }
  return false;
}

}  // namespace planish
