// Which nodes of a float32 graph will run on integers, and which values will be rounded for them.
#pragma once

#include <cmath>

#include "graph/graph.hpp"
#include "passes/quantisation/ranges.hpp"

namespace planish::qdq {

/// A node that will run on integers, with those after it that an integer kernel fuses into it.
struct Unit {
  enum class Kind : uint8_t {
    layer,     ///< Conv, ConvTranspose or MatMul, with constant weights.
    joint,     ///< Add, Concat or an average, whose result has a grid of its own.
    movement,  ///< Its result has the grid of its input.
  };

  Kind kind;
  const Node* node;
  /// The inputs that it reads as uint8; always the first ones.
  Ids data;
  ValueId result;
  /// The Add of a MatMul's bias.
  const Node* bias_sum = nullptr;
  ValueId bias = kNoValue;
  /// A Relu or Clip, and its bounds. Rounding the result does its work.
  const Node* activation = nullptr;
  Range bounds{-INFINITY, INFINITY};
  /// False for a MatMul that only float nodes read.
  bool rounds_result = true;

  /// Whether any source node whose work it does matches one of these.
  bool is_named_by(std::span<const std::string> patterns) const;
};

/// Runs the passes that bring layers together. The others would only put operators in a file that older
/// readers lack.
void prepare(Graph& graph);

/// Every unit that some scheme could have.
std::vector<Unit> possible_units(const Graph& graph);

/// It points into the graph, which is normalised.
class Scheme {
 public:
  Scheme(const Graph& graph, FunctionRef<bool(const Unit&)> takes);

  const Graph& graph() const { return graph_; }
  /// In the graph's order.
  const std::vector<Unit>& units() const { return units_; }
  /// The values whose ranges must be measured.
  const Ids& observed() const { return observed_; }

  bool has_sole_reader(ValueId id) const { return sole_readers_[id] != nullptr; }

  /// For each value of the graph, given a range for each that is observed.
  std::vector<Grid> grids(std::span<const Range> ranges) const;

 private:
  const Graph& graph_;
  std::vector<Unit> units_;
  Ids observed_;
  /// Null where a value has no readers or several, or is an output.
  std::vector<const Node*> sole_readers_;
};

}  // namespace planish::qdq
