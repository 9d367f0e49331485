// Follows the batch through the graph. It must stay on exactly one axis of each value, the only one whose
// size depends on it, and no operator may work along that axis. An operator without an `AxisMap` might.
#include "passes/analysis/row_independence.hpp"

#include <algorithm>

#include "ops/support/input_facts.hpp"
#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

/// What a value is to the batch.
struct Role {
  enum class Kind : uint8_t { shared, sizes, rows };

  /// `shared` is the same at every batch size; `sizes` depends on that size and on nothing else.
  Kind kind = Kind::shared;
  size_t axis = 0;
  /// Position p on that axis belongs to row `p / run % batch`: [n,4,8] reshaped to [4*n,8] has runs of 4.
  Dim run = 1;
};

using Kind = Role::Kind;

class Tracker {
 public:
  Tracker(const Graph& graph, Dim batch)
      : graph_(graph), batch_(std::move(batch)), roles_(graph.values.size()) {}

  /// Whether the value is a plain batch: one row after another along axis 0.
  bool is_batch(ValueId id) const {
    return roles_[id].kind == Kind::rows && roles_[id].axis == 0 && size_of_rows(id) == batch_;
  }

  /// These throw `Undetermined` where rows may mix.
  void start(ValueId input) { roles_[input] = {Kind::rows, batch_axis(input)}; }
  void follow(const Node& node) {
    if (node.has_subgraphs()) throw Undetermined{};
    if (node.def->has(trait::reads_only_shape) || !reads(node, Kind::rows)) return follow_without_rows(node);
    node.def->is_view ? follow_view(node) : follow_rows(node);
  }

 private:
  static void expect(bool condition) {
    if (!condition) throw Undetermined{};
  }

  /// How many of these sizes may depend on the batch.
  int64_t count_varying(const Dims& sizes) const {
    return std::ranges::count_if(sizes, [&](const Dim& size) { return may_depend_on(size, batch_); });
  }

  size_t batch_axis(ValueId id) const {
    const Fact& fact = graph_.fact(id);
    expect(fact.is_tensor() && fact.shape && count_varying(*fact.shape) == 1);
    return std::ranges::find_if(*fact.shape, [&](const Dim& size) { return may_depend_on(size, batch_); }) -
           fact.shape->begin();
  }

  Dim elements_after(ValueId id, size_t axis) const { return product(shape(id), axis + 1, shape(id).size()); }

  /// It must be whole, and the same for every batch.
  Dim quotient(const Dim& dividend, const Dim& divisor) const {
    expect(!(dividend == 0) && !(divisor == 0));
    const Dim result = floor_div(dividend, divisor);
    expect(result * divisor == dividend && !may_depend_on(result, batch_));
    return result;
  }

  const Dims& shape(ValueId id) const { return *graph_.fact(id).shape; }
  const Dim& size_of_rows(ValueId id) const { return shape(id)[roles_[id].axis]; }
  Kind kind(ValueId id) const { return id == kNoValue ? Kind::shared : roles_[id].kind; }
  bool reads(const Node& node, Kind wanted) const {
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return kind(id) == wanted; });
  }

  void give_rows(const Node& node, const Dim& size, const Dim& run) {
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      roles_[id] = {Kind::rows, batch_axis(id), run};
      expect(size_of_rows(id) == size);
    }
  }

  void follow_without_rows(const Node& node) {
    // One draw would be shared by the whole batch.
    expect(!node.def->is_random);
    if (!reads(node, Kind::sizes) && !reads(node, Kind::rows)) return;
    const bool repeats = node.def->shape_input == 0 || (node.def->shape_input == 1 && !node.def->is_view &&
                                                        kind(node.input(0)) == Kind::shared);
    // The same row for everyone, such as a first state of zeros.
    if (repeats && (!graph_.fact(node.output()).shape || count_varying(shape(node.output())) > 0))
      return give_rows(node, batch_, 1);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      // Such as the length of a sentence, taken from the shape of a batch of them.
      const std::optional<Dims>& elements = graph_.fact(id).elements;
      if (!elements || count_varying(*elements) > 0) roles_[id].kind = Kind::sizes;
    }
  }

  /// A view keeps the distance in memory from one row to the next.
  void follow_view(const Node& node) {
    expect(kind(node.input(0)) == Kind::rows && kind(node.input(1)) != Kind::rows);
    const Role& from = roles_[node.input(0)];
    const size_t axis = batch_axis(node.output());
    const Dim& size = shape(node.output())[axis];
    const Dim run =
        quotient(from.run * elements_after(node.input(0), from.axis), elements_after(node.output(), axis));
    quotient(size, batch_ * run);
    give_rows(node, size, run);
  }

  void follow_rows(const Node& node) {
    const InputFacts ctx(graph_, node);
    ValueId first = kNoValue;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (kind(id) == Kind::sizes) expect(node.def->shape_input == i);
      if (kind(id) != Kind::rows) continue;
      if (first == kNoValue) first = id;
      expect(size_of_rows(id) == size_of_rows(first) && roles_[id].run == roles_[first].run);
      const std::optional<size_t> axis = output_axis(ctx, i, roles_[id].axis);
      expect(axis && (node.output() == kNoValue || axis == batch_axis(node.output())));
    }
    give_rows(node, size_of_rows(first), roles_[first].run);
  }

  const Graph& graph_;
  Dim batch_;
  std::vector<Role> roles_;
};

}  // namespace

std::string row_dependence(const Graph& graph, const Dim& batch) {
  Tracker tracker(graph, batch);
  const Node* reached = nullptr;
  try {
    for (const ValueId id : graph.inputs) tracker.start(id);
    for (const Node& node : graph.nodes) tracker.follow(*(reached = &node));
  } catch (const Undetermined&) {
    if (reached == nullptr) return "an input has a size that is unknown";
    return to_string(diagnose(*reached, ErrorCode::invalid_node, "one row may affect another"));
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    if (!tracker.is_batch(graph.outputs[i])) return text("output {} does not have the batch on axis 0", i);
  }
  return {};
}

}  // namespace planish
