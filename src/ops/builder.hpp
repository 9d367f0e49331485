// Every change to a graph is made by building it again, node by node, so it is always sorted and its facts
// are always current.
#pragma once

#include "graph/operator.hpp"

namespace planish {

/// Looks at one node, whose inputs have already been rewritten, and returns the values that stand for its
/// outputs, or nothing to keep it. Outputs that nobody reads may be left out. Whatever it emits and does not
/// use is dropped. If it throws `Undetermined`, or emits an invalid node, the node is kept.
using Rule = FunctionRef<Ids(Builder&, const Node&)>;

/// Applies the rule once to each node of a normalised graph, in order; not to subgraphs, nor to what the rule
/// emits. Value ids hold throughout and change at the end. Returns whether any node was replaced.
bool rewrite(Graph& graph, Rule rule);

/// Brings a graph as read into the form that all later code relies on: every node has its definition, old
/// forms and composites are expanded, small constant expressions are evaluated, constants are aligned, and
/// facts come from the inputs' facts alone. Throws one error that lists every unsupported or invalid node.
void normalise(Graph& graph);

/// A rewrite frees such a constant as soon as it loses its last reader, so that a pass which replaces every
/// weight never holds the model twice.
inline bool is_large_constant(const Tensor& tensor) {
  return tensor.byte_size() >= (size_t{256} << 10);
}

/// Appends nodes to a graph, inferring their facts and evaluating those whose inputs are all constant.
class Builder {
 public:
  explicit Builder(Graph& graph);

  const Graph& graph() const { return graph_; }
  const Fact& fact(ValueId id) const;
  DType dtype(ValueId id) const { return fact(id).dtype; }
  /// Throws `Undetermined` if the rank is unknown.
  const Dims& shape(ValueId id) const;
  size_t rank(ValueId id) const { return shape(id).size(); }
  /// Null unless the value is present and constant.
  const Tensor* constant(ValueId id) const;
  /// Null for inputs, constants and `kNoValue`.
  const Node* producer(ValueId id) const;
  /// How many times it is read: by nodes, those still to come among them, and as a graph output.
  size_t reader_count(ValueId id) const;
  /// In a rule: how many of those reads come after the node at hand, graph outputs included.
  size_t later_reader_count(ValueId id) const { return uses_[id].later_readers; }

  ValueId add_input(Fact fact, std::string name = {});
  ValueId add_constant(const Tensor& tensor);
  /// A vector of int64.
  ValueId add_ints(const Ints& values);
  ValueId add_scalar(double value, DType dtype);

  /// Emits the newest form of "Relu" or "com.microsoft::Gelu". Throws `Error` if the node is invalid.
  ValueId op(std::string_view qualified_op, Ids inputs, Attributes attrs = {});
  Ids op(std::string_view qualified_op, Ids inputs, Attributes attrs, size_t output_count);
  /// Emits a copy of a node, in its own opset, that reads other values.
  Ids copy(const Node& node, Ids inputs);
  /// Emits a copy of a whole graph that reads these values, and returns what stands for its outputs.
  Ids inline_graph(const Graph& graph, const Ids& inputs);
  /// In a rule that replaces its node: gives the later readers of an earlier value another one to read. So
  /// one new node can take over the outputs of several.
  void replace(ValueId earlier, ValueId heir) { replacements_.emplace_back(earlier, heir); }

 private:
  friend class Rebuilder;

  struct Use {
    size_t readers = 0;
    size_t later_readers = 0;
    size_t producer = SIZE_MAX;
    /// A large constant whose contents are gone.
    bool is_freed = false;
  };

  ValueId add_value(Fact fact);
  Ids emit(Node node, size_t fold_bytes);
  Ids expand(const Node& node, size_t fold_bytes);
  bool fold(const Node& node, std::vector<Fact>& facts, size_t fold_bytes) const;
  void append(Node node);
  /// A node is live while any of its outputs has a reader, and only a live node counts as a reader.
  void add_readers(ValueId id, size_t count);
  void remove_reader(ValueId id, std::vector<size_t>& died);
  void free_if_large(ValueId id);
  /// Whether computing these values would need a constant that has been freed.
  bool needs_freed(Ids values) const;

  Graph& graph_;
  std::vector<Use> uses_;
  std::vector<bool> live_;
  std::vector<std::pair<ValueId, ValueId>> replacements_;
  std::shared_ptr<const Origin> origin_;
  size_t fold_bytes_ = SIZE_MAX;
};

}  // namespace planish
