#include "graph/operator.hpp"

#include <utility>

#include "base/convert.hpp"
#include "base/dtype.hpp"

namespace planish {

const Fact& InferContext::fact(size_t i) const {
  require(has_input(i), "input {} is missing", i);
  return *inputs_[i];
}

const Dims& InferContext::shape(size_t i) const {
  const std::optional<Dims>& known = fact(i).shape;
  if (!known) throw Undetermined{};
  return *known;
}

const Dims& InferContext::shape(size_t i, size_t expected_rank) const {
  require(rank(i) == expected_rank, "input {} must have rank {}, but its shape is {}", i, expected_rank,
          shape(i));
  return shape(i);
}

const Tensor& InferContext::constant(size_t i) const {
  if (!fact(i).constant) throw Undetermined{};
  return fact(i).constant;
}

Ints InferContext::ints(size_t i) const {
  return fact(i).constant ? to_ints(constant(i)) : to_shape(elements(i));
}

Dims InferContext::elements(size_t i) const {
  const Fact& input = fact(i);
  if (input.constant) return to_dims(to_ints(input.constant));
  if (input.elements) return *input.elements;
  const int64_t count = product(shape(i)).value();
  if (count > kMaxSymbolicElements) throw Undetermined{};
  return Dims(static_cast<size_t>(count));
}

void InferContext::require_same_dtype(std::initializer_list<size_t> inputs) const {
  DType shared = DType::undefined;
  for (const size_t i : inputs) {
    if (!has_input(i) || dtype(i) == DType::undefined) continue;
    if (shared == DType::undefined) shared = dtype(i);
    require(dtype(i) == shared, "input {} must be {} like those before it, but is {}", i, shared, dtype(i));
  }
}

void InferContext::require_float(size_t i) const {
  require(is_float(dtype(i)) || dtype(i) == DType::undefined, "input {} must be floating-point, but is {}", i,
          dtype(i));
}

void InferContext::set_shape(size_t i, Dims shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorCode::limit_exceeded, "output {} has rank {}, above the limit of {}", i, shape.size(),
         kMaxRank);
  }
  for (const Dim& dim : shape) {
    require(!dim.is_constant() || dim.value() >= 0, "output {} would have the shape {}", i, shape);
  }
  output(i).shape = std::move(shape);
}

const Tensor& KernelContext::input(size_t i) const {
  require(has_input(i), "input {} is missing", i);
  return inputs_[i].tensor();
}

Tensor& KernelContext::output(size_t i) {
  if (i < outputs_.size() && outputs_[i].is_tensor()) return outputs_[i].tensor();
  if (i >= facts_.size() || !facts_[i].is_concrete())
    fail(ErrorCode::internal, "output {} has no known shape", i);
  return allocate(i, to_shape(facts_[i].shape.value()));
}

Tensor& KernelContext::allocate(size_t i, Shape shape) {
  if (i >= outputs_.size()) fail(ErrorCode::internal, "there is no output {}", i);
  if (!outputs_[i].is_tensor()) {
    outputs_[i] = environment_.allocate(facts_[i].dtype, std::move(shape));
  } else if (const Shape& planned = outputs_[i].tensor().shape(); planned != shape) {
    fail(ErrorCode::internal, "output {} has the shape {}, but its shape rule said {}", i, shape, planned);
  }
  return outputs_[i].tensor();
}

void KernelContext::set_output(size_t i, Value value) {
  if (i >= outputs_.size()) return;
  const DType dtype = facts_[i].dtype;
  const bool converts = value.is_tensor() && dtype != DType::undefined && value.tensor().dtype() != dtype;
  if (converts || outputs_[i].is_tensor()) {
    convert(value.tensor(), allocate(i, value.tensor().shape()));
  } else {
    outputs_[i] = std::move(value);
  }
}

}  // namespace planish
