#include "passes/analysis/queries.hpp"

#include <algorithm>
#include <cstring>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/movement/geometry.hpp"

namespace planish {
namespace {

/// A Reshape target of numbers, 0 (copy) and at most one -1 (the rest). Reshape's rule cancels copied sizes
/// before it divides, so this holds for an empty batch too.
std::optional<Ints> constant_target(const Dims& from, const Dims& to) {
  Ints target;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is_constant() && to[axis].value() > 0) {
      target.push_back(to[axis].value());
    } else {
      target.push_back(axis < from.size() && from[axis] == to[axis] ? 0 : -1);
    }
  }
  return std::ranges::count(target, -1) <= 1 ? std::optional(target) : std::nullopt;
}

/// The unit axes to take out of `longer` to leave `shorter`.
Ints extra_unit_axes(const Dims& longer, const Dims& shorter) {
  Ints axes;
  auto next = shorter.begin();
  for (size_t axis = 0; axis < longer.size(); ++axis) {
    if (next != shorter.end() && *next == longer[axis]) {
      ++next;
    } else if (longer[axis] == 1) {
      axes.push_back(static_cast<int64_t>(axis));
    } else {
      throw Undetermined{};
    }
  }
  if (next != shorter.end()) throw Undetermined{};
  return axes;
}

}  // namespace

bool is_any_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::any_of(ops, [&](std::string_view op) { return node.is(op); });
}

std::optional<size_t> output_axis(const InferContext& inputs, size_t input, size_t axis) {
  const OpDef& def = *inputs.node().def;
  if (!def.has(trait::elementwise))
    return def.map_axis != nullptr ? def.map_axis(inputs, input, axis) : std::nullopt;
  size_t rank = 0;
  for (size_t i = 0; i < inputs.input_count(); ++i)
    rank = std::max(rank, inputs.has_input(i) ? inputs.rank(i) : 0);
  return axis + rank - inputs.rank(input);
}

const Node* sole_producer(const Builder& builder, ValueId id) {
  const Node* node = builder.producer(id);
  if (node == nullptr || node->output() != id) return nullptr;
  size_t readers = 0;
  for (const ValueId output : node->outputs) readers += builder.reader_count(output);
  return readers == 1 ? node : nullptr;
}

bool are_fixed(const Builder& builder, const Ids& values) {
  return std::ranges::all_of(values,
                             [&](ValueId id) { return id == kNoValue || builder.constant(id) != nullptr; });
}

bool is_filled_with(const Builder& builder, ValueId id, double number) {
  const Tensor* tensor = builder.constant(id);
  if (tensor == nullptr) return false;
  const DType dtype = tensor->dtype();
  if (!is_float(dtype) && !is_integer(dtype) && dtype != DType::boolean) return false;
  const Tensor wanted = scalar_tensor(number, dtype);
  for (int64_t i = 0; i < tensor->size(); ++i) {
    if (std::memcmp(element_at(*tensor, i), wanted.raw(), wanted.byte_size()) != 0) return false;
  }
  return true;
}

bool broadcasts_into(const Builder& builder, ValueId operand, ValueId target) {
  const Dims& small = builder.shape(operand);
  if (small.empty()) return true;
  const Dims& large = builder.shape(target);
  const auto fits = [](const Dim& a, const Dim& b) { return a == 1 || a == b; };
  return small.size() <= large.size() && std::equal(small.rbegin(), small.rend(), large.rbegin(), fits);
}

size_t parameter_count(const Dim& size) {
  constexpr int64_t kMaxParameters = int64_t{1} << 20;
  if (size.value() > kMaxParameters) throw Undetermined{};
  return static_cast<size_t>(size.value());
}

Ints permutation_of(const Builder& builder, const Node& transpose) {
  const std::vector<size_t> axes = transpose_axes(transpose.attrs, builder.rank(transpose.output()));
  return {axes.begin(), axes.end()};
}

Ints inverse_permutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(inverse); ++axis) inverse[permutation[axis]] = axis;
  return inverse;
}

Tensor transposed_operand(const Tensor& operand, const Ints& permutation) {
  require(operand.rank() <= permutation.size(), "the operand would raise the rank");
  if (operand.size() == 1) return operand;
  Shape shape = operand.shape();
  shape.insert(shape.begin(), permutation.size() - shape.size(), 1);
  return transposed(operand.reshaped(std::move(shape)), permutation);
}

ValueId view_as(Builder& builder, ValueId id, const Dims& shape) {
  const Dims& from = builder.shape(id);
  if (from == shape) return id;
  if (const std::optional<Ints> target = constant_target(from, shape)) {
    const ValueId view = builder.op("Reshape", {id, builder.add_ints(*target)});
    if (builder.shape(view) != shape) throw Undetermined{};
    return view;
  }
  if (from.size() > shape.size()) {
    return builder.op("Squeeze", {id, builder.add_ints(extra_unit_axes(from, shape))});
  }
  return builder.op("Unsqueeze", {id, builder.add_ints(extra_unit_axes(shape, from))});
}

}  // namespace planish
