#include "ops/movement/common.hpp"

#include <algorithm>
#include <cstring>

#include "base/cancellation.hpp"
#include "base/dtype.hpp"

namespace planish {
namespace {

template <size_t kBytes>
void take_small(const void* from, IntSpan positions, void* to) {
  for (size_t i = 0; i < positions.size(); ++i) {
    std::memcpy(static_cast<std::byte*>(to) + i * kBytes,
                static_cast<const std::byte*>(from) + static_cast<size_t>(positions[i]) * kBytes, kBytes);
  }
}

}  // namespace

void require_integers(const InferContext& ctx, std::initializer_list<size_t> inputs) {
  for (const size_t i : inputs) {
    if (!ctx.has_input(i) || ctx.dtype(i) == DType::undefined) continue;
    require(is_integer(ctx.dtype(i)), "input {} must hold integers, but is {}", i, ctx.dtype(i));
  }
}

std::vector<size_t> distinct_axes(IntSpan axes, size_t rank) {
  std::vector<size_t> result;
  for (const int64_t given : axes) {
    const size_t axis = normalise_axis(given, rank);
    require(std::ranges::find(result, axis) == result.end(), "the axes {} name axis {} twice", axes, axis);
    result.push_back(axis);
  }
  return result;
}

Dim only_element(const InferContext& ctx, size_t i) {
  const Fact& fact = ctx.fact(i);
  require(!fact.shape || !differ(product(*fact.shape), 1), "input {} must be a single value, but is {}", i,
          fact);
  return fact.constant || fact.elements ? ctx.elements(i).front() : Dim();
}

ValueId ints_input(Builder& builder, const Node& node, std::string_view attribute) {
  const Ints& values = node.attrs.get_ints(attribute);
  return node.attrs.has(attribute) ? builder.add_ints(values) : kNoValue;
}

void fill_with(Tensor& tensor, const Tensor& value) {
  strided_copy(tensor.dtype(), std::array{tensor.size()}, value.raw(), std::array<int64_t, 1>{0},
               tensor.raw(), std::array<int64_t, 1>{1});
}

void read_box(const Tensor& from, int64_t offset, IntSpan strides, Tensor& to) {
  if (to.size() == 0) return;
  strided_copy(to.dtype(), to.shape(), element_at(from, offset), strides, to.raw(), strides_of(to.shape()));
}

void read_part(const Tensor& from, size_t axis, int64_t start, Tensor& to) {
  const Ints strides = strides_of(from.shape());
  read_box(from, start * strides[axis], strides, to);
}

void write_part(const Tensor& from, size_t axis, int64_t start, Tensor& to) {
  if (from.size() == 0) return;
  const Ints strides = strides_of(to.shape());
  strided_copy(to.dtype(), from.shape(), from.raw(), strides_of(from.shape()),
               element_at(to, start * strides[axis]), strides);
}

void take_slices(const Tensor& from, const AroundAxis& source, IntSpan positions, Tensor& to) {
  if (to.size() == 0) return;
  const size_t bytes = static_cast<size_t>(source.inner) * element_size(from.dtype());
  const int64_t count = std::ssize(positions);
  for (int64_t block = 0; block < source.outer; ++block) {
    count_work(count * source.inner);
    const auto* first = static_cast<const std::byte*>(element_at(from, block * source.length * source.inner));
    auto* next = static_cast<std::byte*>(element_at(to, block * count * source.inner));
    if (bytes == 4) {
      take_small<4>(first, positions, next);
    } else if (bytes == 8) {
      take_small<8>(first, positions, next);
    } else {
      for (const int64_t position : positions) {
        copy_elements(from.dtype(), first + static_cast<size_t>(position) * bytes, next, source.inner);
        next += bytes;
      }
    }
  }
}

}  // namespace planish
