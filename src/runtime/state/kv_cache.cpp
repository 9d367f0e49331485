#include "runtime/state/kv_cache.hpp"

#include <algorithm>
#include <bit>

#include "base/memory.hpp"
#include "base/shape.hpp"

namespace planish {
namespace {

// The room is at most an eighth of a long cache, and a move comes at most once in this many tokens.
constexpr int64_t kMinRoom = 32;

int64_t preallocated_size(const Shape& shape, size_t axis) {
  const int64_t size = shape[axis];
  if (axis + 2 != shape.size()) return size;
  return round_up(size, std::max(kMinRoom, static_cast<int64_t>(std::bit_floor<uint64_t>(size) / 8)));
}

}  // namespace

Shape preallocated_shape(Shape shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = preallocated_size(shape, axis);
  return shape;
}

bool have_same_capacity(const Shape& a, const Shape& b) {
  if (a.size() != b.size()) return false;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (preallocated_size(a, axis) != preallocated_size(b, axis)) return false;
  }
  return true;
}

Tensor preallocated_copy(const Tensor& dense) {
  const Shape& shape = dense.shape();
  Tensor room(dense.dtype(), preallocated_shape(shape));
  strided_copy(dense.dtype(), shape, dense.raw(), strides_of(shape), room.raw(), strides_of(room.shape()));
  return {dense.dtype(), shape, room.raw(), room.owner()};
}

Tensor dense_copy(const Tensor& preallocated) {
  const Shape& shape = preallocated.shape();
  Tensor dense(preallocated.dtype(), shape);
  strided_copy(dense.dtype(), shape, preallocated.raw(), strides_of(preallocated_shape(shape)), dense.raw(),
               strides_of(shape));
  return dense;
}

bool can_be_preallocated(const Plan& plan, ValueId past, ValueId present) {
  const Graph& graph = plan.graph();
  const auto mentions = [&](const Ids& ids) {
    return std::ranges::count(ids, past) + std::ranges::count(ids, present);
  };
  if (plan.backend() == nullptr || mentions(graph.outputs) != 1) return false;
  bool is_extended = false;
  for (const Node& node : graph.nodes) {
    if (mentions(node.inputs) == 0 || node.is("Shape")) continue;
    if (mentions(node.inputs) > 1 || !plan.backend()->extends(node, past, present)) return false;
    is_extended = true;
  }
  return is_extended;
}

}  // namespace planish
