// What an operator is made of: a signature, a shape rule and a reference kernel.
#pragma once

#include <array>
#include <span>

#include "base/fail.hpp"
#include "graph/graph.hpp"

namespace planish {

class Builder;

/// What a shape rule sees. It runs with symbols at build time and with numbers at bind time.
///
/// Accessors throw `Undetermined` for what is not known, which ends the rule and keeps what it has set. So a
/// rule sets types first, then ranks, then sizes. Outputs start as tensors of input 0's type and unknown
/// rank.
class InferContext {
 public:
  InferContext(const Node& node, std::span<const Fact* const> inputs, std::span<Fact> outputs)
      : node_(node), inputs_(inputs), outputs_(outputs) {}

  const Node& node() const { return node_; }
  const Attributes& attrs() const { return node_.attrs; }
  /// Null for those that are left out.
  std::span<const Fact* const> inputs() const { return inputs_; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return outputs_.size(); }
  bool has_input(size_t i) const { return i < inputs_.size() && inputs_[i] != nullptr; }
  bool has_output(size_t i) const { return node_.output(i) != kNoValue; }

  /// Throws `invalid_node` if the input is left out.
  const Fact& fact(size_t i) const;
  DType dtype(size_t i) const { return fact(i).dtype; }
  const Dims& shape(size_t i) const;
  size_t rank(size_t i) const { return shape(i).size(); }
  /// The shape, after checking its rank.
  const Dims& shape(size_t i, size_t expected_rank) const;
  const Dims& shape(InputRef input) const { return shape(input.index); }
  const Dims& shape(InputRef input, size_t expected_rank) const { return shape(input.index, expected_rank); }
  const Tensor& constant(size_t i) const;
  /// The contents as numbers.
  Ints ints(size_t i) const;
  /// The contents, perhaps symbolic. They are unknowns where only their count is known.
  Dims elements(size_t i) const;

  /// Checks that these inputs, where present, have one element type.
  void require_same_dtype(std::initializer_list<size_t> inputs) const;
  void require_float(size_t i) const;

  /// Setting an output that the node does not have does nothing.
  Fact& output(size_t i) { return i < outputs_.size() ? outputs_[i] : ignored_; }
  void set_dtype(size_t i, DType dtype) { output(i).dtype = dtype; }
  void set_shape(size_t i, Dims shape);

 private:
  const Node& node_;
  std::span<const Fact* const> inputs_;
  std::span<Fact> outputs_;
  Fact ignored_;
};

/// What a kernel needs from whoever runs it.
class Environment {
 public:
  virtual ~Environment() = default;

  /// `inputs` are the subgraph's own and then the captures. The results stay valid for as long as they are
  /// held.
  virtual std::vector<Value> run_subgraph(const Graph& subgraph, std::vector<Value> inputs) = 0;
  /// Memory for a result, counted against the workspace.
  virtual Tensor allocate(DType dtype, Shape shape) = 0;
  /// Seeds one run of a random operator: new each time, and a fixed series under the node's or context's
  /// seed.
  virtual uint64_t next_seed(const Node& node) = 0;
  /// The value itself, or a copy if it is remote, as a subgraph's result may be: see `base/remote.hpp`.
  virtual Value on_cpu(Value value) { return value; }
  /// A remote tensor of this shape that has the elements of remote parts, one after another.
  virtual Tensor join_remote(std::span<const Value> /*parts*/, const Shape& /*shape*/) { return {}; }
};

/// What a reference kernel sees. The shape rule has already accepted these very inputs, unless the node has
/// subgraphs. Inputs may be borrowed, and are never written.
class KernelContext {
 public:
  /// Outputs that are already tensors are written in place.
  KernelContext(const Node& node, std::span<const Value> inputs, std::span<const Fact> output_facts,
                std::span<Value> outputs, Environment& environment)
      : node_(node), inputs_(inputs), facts_(output_facts), outputs_(outputs), environment_(environment) {}

  const Node& node() const { return node_; }
  const Attributes& attrs() const { return node_.attrs; }
  Environment& environment() const { return environment_; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return outputs_.size(); }
  bool has_input(size_t i) const { return i < inputs_.size() && !inputs_[i].is_none(); }
  bool has_output(size_t i) const { return node_.output(i) != kNoValue; }

  const Tensor& input(size_t i) const;
  std::span<const Value> values() const { return inputs_; }

  const Fact& output_fact(size_t i) const { return facts_[i]; }
  /// The output, of the type and shape that the rule gave it; its numbers are unset.
  Tensor& output(size_t i);
  /// The same where the shape depends on data.
  Tensor& allocate(size_t i, Shape shape);
  /// Hands over a finished result, converting a numeric tensor to the output's type. It may share memory with
  /// an input. Does nothing if the node lacks that output.
  void set_output(size_t i, Value value);

 private:
  const Node& node_;
  std::span<const Value> inputs_;
  std::span<const Fact> facts_;
  std::span<Value> outputs_;
  Environment& environment_;
};

inline constexpr size_t kAnyCount = SIZE_MAX;

struct Arity {
  size_t least = 1;
  size_t most = least;
};

/// For `OpDef::attributes`: none is refused.
inline constexpr std::string_view kAnyAttributes = "*";

/// What passes and backends may assume of an operator. `OpDef::traits` is a sum of these.
namespace trait {

enum Flags : uint16_t {
  /// Each output element depends only on the matching elements of the inputs, after broadcasting.
  elementwise = 1,
  /// No model can count on the last bits of its result, so those of its inputs do not matter either.
  inexact = 2,
  /// The last bit of an input can change a result of floats by a whole step, as in Floor.
  discontinuous = 4,
  /// Rounding an input does not change the result, as in IsNaN.
  ignores_rounding = 8,
  /// It reads the shape of its input, and no elements.
  reads_only_shape = 16,
  /// Its results are of about the size of its inputs, so float16 holds them if it holds those.
  keeps_range = 32,
  /// It stores, compares or draws the bits of its own type, so float32 cannot stand in for float16.
  depends_on_type = 64,
  /// Its results are copies of input elements, unless it has a `reduction`. Views and operators with
  /// `moved_inputs` need not say so.
  copies_elements = 128,
  /// Its results are small however large its inputs are, as those of Tanh and of norms are.
  bounded = 256,
};

}  // namespace trait

/// Gives the axis of output 0 that follows this axis of this input: provided that the two are of one size,
/// each position of the output depends on that input only through the same position. Gives nothing where the
/// operator works along the axis, as Softmax and MatMul do along their last.
using AxisMap = std::optional<size_t> (*)(const InferContext&, size_t input, size_t axis);

/// A float attribute of an elementwise operator, such as LeakyRelu's `alpha`.
struct FloatParameter {
  std::string_view name{};
  float fallback = 0;
};

/// One form of one operator. A node takes the form with the highest `since` that its opset reaches.
struct OpDef {
  std::string_view domain{};
  std::string_view name;
  int64_t since = 1;
  Arity inputs{};
  Arity outputs{};
  /// The attributes that a model may give it, separated by spaces. `mode>=11` exists from opset 11 and
  /// `is_test<7` until opset 7. For the error message, `axes->1` says that input 1 later took its place, and
  /// `paddings->pads` that another attribute did. Operators in Planish's own domains need no list.
  std::string_view attributes{};

  /// Checks the node and says what its outputs will be.
  void (*infer)(InferContext&) = nullptr;
  void (*run)(KernelContext&) = nullptr;
  /// Spells the node in other operators and returns what stands for its outputs; or returns nothing, and the
  /// node stays. This upgrades old forms, and is all that a composite operator needs.
  Ids (*expand)(Builder&, const Node&) = nullptr;
  /// Normalises the node's subgraphs for what is known of its inputs. Runs before `infer`, at build time
  /// only.
  void (*specialise)(const Builder&, Node&) = nullptr;

  /// The kernel sees float32 in place of narrower floats, on the way in and out.
  bool widens = false;
  /// Output 0 is input 0's memory under another shape; it needs no kernel.
  bool is_view = false;
  /// Never folded or merged.
  bool is_random = false;
  /// Inputs may be sequences, maps or optionals. Otherwise anything but a tensor is refused.
  bool takes_containers = false;
  /// The kernel only moves the elements of this many leading inputs, so it can move symbolic sizes as well.
  size_t moved_inputs = 0;
  unsigned traits = 0;
  /// Null where nothing is known. An elementwise operator needs none.
  AxisMap map_axis = nullptr;
  /// An input that does nothing but give the output its shape, as Reshape's second does.
  size_t shape_input = SIZE_MAX;
  /// What fast elementwise kernels get as `alpha` and `beta`.
  std::array<FloatParameter, 2> parameters{};
  /// Whether the kernel does no more with this input than hand it to subgraphs, so that it may stay on a
  /// device.
  bool (*hands_on)(const Node&, size_t input) = nullptr;
  /// For the functions' own use.
  const void* user = nullptr;

  bool has(trait::Flags flag) const { return (traits & flag) != 0; }
};

}  // namespace planish
