#include "planish/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/compiler.hpp"
#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/shape.hpp"

namespace planish {
namespace {

// Leaves room to multiply by an element size and add up many tensors without overflow.
constexpr int64_t kMaxElements = int64_t{1} << 48;
// An empty tensor takes no memory, so nothing else bounds the work of a kernel that walks along such an axis.
constexpr int64_t kLongestEmptyAxis = int64_t{1} << 24;

void check_rank(size_t rank) {
  if (rank > kMaxRank) fail(ErrorCode::limit_exceeded, "rank {} is above the limit of {}", rank, kMaxRank);
}

}  // namespace

std::string to_string(std::span<const int64_t> shape) {
  std::string result = "[";
  for (const int64_t dim : shape) result += text("{}{}", result.size() > 1 ? "," : "", dim);
  return result + "]";
}

int64_t element_count(std::span<const int64_t> shape) {
  // Empty axes count as 1 here, so that the strides of an empty tensor cannot overflow either.
  int64_t extent = 1;
  bool empty = false;
  for (const int64_t dim : shape) {
    if (dim < 0) fail(ErrorCode::invalid_input, "the shape {} has a negative dimension", shape);
    empty = empty || dim == 0;
    if (dim > 0 && (multiply_overflows(extent, dim, extent) || extent > kMaxElements)) {
      fail(ErrorCode::limit_exceeded, "the shape {} is above the limit of 2^48 elements", shape);
    }
  }
  if (empty && extent > kLongestEmptyAxis && std::ranges::max(shape) > kLongestEmptyAxis) {
    fail(ErrorCode::limit_exceeded, "the empty shape {} has an axis above the limit of 2^24", shape);
  }
  return empty ? 0 : extent;
}

TensorView::TensorView(const void* data, DType dtype, std::span<const int64_t> shape, Device device)
    : data_(data),
      size_(element_count(shape)),
      dtype_(dtype),
      device_(device),
      rank_(static_cast<uint8_t>(shape.size())) {
  check_rank(shape.size());
  std::copy(shape.begin(), shape.end(), dims_.begin());
}

void TensorView::check_length(size_t length) const {
  if (std::cmp_equal(length, size_)) return;
  fail(ErrorCode::invalid_input, "the shape {} needs {} elements, got {}", shape(), size_, length);
}

Tensor::Tensor() = default;
Tensor::Tensor(const Tensor&) = default;
Tensor::Tensor(Tensor&&) noexcept = default;
Tensor& Tensor::operator=(const Tensor&) = default;
Tensor& Tensor::operator=(Tensor&&) noexcept = default;
Tensor::~Tensor() = default;

Tensor::Tensor(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(const_cast<void*>(data)),
      owner_(std::move(owner)) {
  check_rank(shape_.size());
}

Tensor::Tensor(DType dtype, Shape shape) : Tensor(dtype, std::move(shape), nullptr, nullptr) {
  const std::shared_ptr<void> memory = allocate_bytes(byte_size());
  data_ = memory.get();
  if (dtype != DType::string) {
    owner_ = memory;
    return;
  }
  auto* const strings = static_cast<std::string*>(data_);
  std::uninitialized_default_construct_n(strings, size_);
  owner_ = {strings, [memory, count = size_](std::string* first) { std::destroy_n(first, count); }};
}

Tensor::Tensor(const TensorView& view)
    : Tensor(view.dtype(), Shape(view.shape().begin(), view.shape().end())) {
  copy_elements(dtype_, view.raw(), data_, size_);
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor result(dtype, std::move(shape));
  if (dtype != DType::string) std::memset(result.raw(), 0, result.byte_size());
  return result;
}

int64_t Tensor::dim(int64_t axis) const {
  return shape_[normalise_axis(axis, rank())];
}

Tensor Tensor::reshaped(Shape shape) const {
  require(element_count(shape) == size_, "cannot reshape {} to {}", shape_, shape);
  return {dtype_, std::move(shape), data_, owner_};
}

void Tensor::point_at(const void* data) {
  data_ = const_cast<void*>(data);
  owner_.reset();
}

void Tensor::assign(DType dtype, std::span<const int64_t> shape, const void* data,
                    std::shared_ptr<const void> owner) {
  check_rank(shape.size());
  size_ = element_count(shape);
  shape_.assign(shape.begin(), shape.end());
  dtype_ = dtype;
  data_ = const_cast<void*>(data);
  owner_ = std::move(owner);
}

}  // namespace planish
