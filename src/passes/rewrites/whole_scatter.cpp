// PyTorch exports `x[:, :, :n] = y` as a ScatterND that lists every position. Where those are all the
// positions of x, as in the causal masks of many language models, the result is y.
#include "passes/analysis/mask_structure.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

/// Whether `index`, of the shape [shape..., 1], is each position's own coordinate along this axis.
bool is_coordinate(Builder& builder, ValueId index, const Dims& shape, size_t axis) {
  Dims listed = shape;
  listed.emplace_back(1);
  if (builder.shape(index) != listed) return false;
  const Node* node = builder.producer(index);
  if (node == nullptr || !node->def->is_view || builder.shape(node->inputs[0]) != shape) return false;
  Term counted(builder, node->inputs[0]);
  if (node = builder.producer(counted.id()); node != nullptr && node->is("Expand"))
    counted = {builder, node->inputs[0]};
  const auto from_end = static_cast<int64_t>(axis) - std::ssize(shape);
  const bool lies_along_axis =
      shape[axis] == 1 || (std::ssize(counted.shape()) >= -from_end && counted.dim(from_end) == shape[axis]);
  return lies_along_axis && product(counted.shape()) == shape[axis] && counts_from_zero(counted);
}

}  // namespace

Ids drop_whole_scatter(Builder& builder, const Node& node) {
  if (!node.is("ScatterND") || node.attrs.get_string("reduction", "none") != "none") return {};
  const Dims shape = builder.shape(node.inputs[0]);
  const Node* const joined = builder.producer(node.inputs[1]);
  if (joined == nullptr || !joined->is("Concat") || joined->inputs.size() != shape.size() ||
      normalise_axis(joined->attrs.get_int("axis"), builder.rank(node.inputs[1])) != shape.size() ||
      builder.shape(node.inputs[2]) != shape)
    return {};
  const Ids coordinates = joined->inputs;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_coordinate(builder, coordinates[axis], shape, axis)) return {};
  }
  return {node.inputs[2]};
}

}  // namespace planish
