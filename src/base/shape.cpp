#include "base/shape.hpp"

#include <algorithm>
#include <cstring>

#include "base/cancellation.hpp"
#include "base/compiler.hpp"
#include "base/fail.hpp"

namespace planish {
namespace {

struct Axis {
  int64_t extent;
  int64_t from;
  int64_t to;
};

// Stands for any element of that size, at any alignment.
template <size_t kSize>
using Element = std::array<std::byte, kSize>;

constexpr int64_t kFilledSingly = 32;
constexpr size_t kMaxRepeatedBytes = 16 << 10;

/// Repeats the first `filled` elements up to `count`. Such copies are as wide as the processor allows.
template <class T>
void repeat(T* to, int64_t filled, int64_t count) {
  for (int64_t step = filled; filled < count; filled += step) {
    // The source stays in cache.
    if (filled * sizeof(T) <= kMaxRepeatedBytes) step = filled;
    count_work(step / kFilledSingly);
    std::copy_n(to, std::min(step, count - filled), to + filled);
  }
}

template <class T>
void fill(const T& value, T* to, int64_t count) {
  if constexpr (std::is_trivial_v<T>) {
    if (std::ranges::count(value, value[0]) == sizeof(T))
      return void(std::memset(to, static_cast<int>(value[0]), count * sizeof(T)));
  }
  std::fill_n(to, kFilledSingly, value);
  repeat(to, kFilledSingly, count);
}

bool writes_densely(std::span<const Axis> axes) {
  const auto leaves_gap = [](const Axis& outer, const Axis& inner) {
    return outer.to != inner.to * inner.extent;
  };
  return axes.back().to == 1 && std::ranges::adjacent_find(axes, leaves_gap) == axes.end();
}

template <class T>
void copy_axes(std::span<const Axis> axes, const T* from, T* to) {
  const Axis axis = axes.front();
  if (axes.size() > 1) {
    const int64_t copied =
        axis.from == 0 && axis.to >= kFilledSingly && writes_densely(axes) ? 1 : axis.extent;
    for (int64_t i = 0; i < copied; ++i) {
      count_work(axes[1].extent);
      copy_axes(axes.subspan(1), from + i * axis.from, to + i * axis.to);
    }
    if (copied < axis.extent) repeat(to, axis.to, axis.to * axis.extent);
  } else if (axis.from == 1 && axis.to == 1) {
    std::copy_n(from, axis.extent, to);
  } else if (axis.from == 0 && axis.to == 1 && axis.extent > kFilledSingly) {
    fill(*from, to, axis.extent);
  } else {
    PLANISH_UNROLL_BY(4)
    for (int64_t i = 0; i < axis.extent; ++i) to[i * axis.to] = from[i * axis.from];
  }
}

// When the source runs across the destination, square tiles use each cache line of both in full.
template <class T>
void copy_crosswise(std::span<const Axis> axes, const T* from, T* to) {
  constexpr int64_t kTile = 16;
  const Axis outer = axes.front();
  if (axes.size() > 2) {
    for (int64_t i = 0; i < outer.extent; ++i) {
      copy_crosswise(axes.subspan(1), from + i * outer.from, to + i * outer.to);
    }
    return;
  }
  const Axis inner = axes.back();
  for (int64_t row = 0; row < outer.extent; row += kTile) {
    count_work(kTile * inner.extent);
    for (int64_t column = 0; column < inner.extent; column += kTile) {
      const int64_t row_end = std::min(row + kTile, outer.extent);
      const int64_t column_end = std::min(column + kTile, inner.extent);
      for (int64_t i = row; i < row_end; ++i) {
        for (int64_t j = column; j < column_end; ++j)
          to[i * outer.to + j * inner.to] = from[i + j * inner.from];
      }
    }
  }
}

template <class T>
void copy_box(std::span<Axis> axes, const void* from, void* to) {
  const auto last = axes.end() - 1;
  const auto dense = std::find_if(axes.begin(), last, [](const Axis& axis) { return axis.from == 1; });
  if (dense == last || last->from <= 1)
    return copy_axes<T>(axes, static_cast<const T*>(from), static_cast<T*>(to));
  std::rotate(dense, dense + 1, last);
  copy_crosswise<T>(axes, static_cast<const T*>(from), static_cast<T*>(to));
}

}  // namespace

size_t normalise_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

int64_t product(IntSpan shape, size_t first, size_t last) {
  return element_count(shape.subspan(first, last - first));
}

Ints strides_of(IntSpan shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Ints broadcast_strides(IntSpan shape, IntSpan target) {
  require(shape.size() <= target.size(), "cannot broadcast {} to {}", shape, target);
  Ints strides(target.size(), 0);
  const size_t lead = target.size() - shape.size();
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    require(shape[axis] == 1 || shape[axis] == target[lead + axis], "cannot broadcast {} to {}", shape,
            target);
    if (shape[axis] != 1) strides[lead + axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool advance(std::span<int64_t> index, IntSpan shape) {
  count_work(1);
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

int64_t offset_of(IntSpan index, IntSpan strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

void copy_elements(DType dtype, const void* from, void* to, int64_t count) {
  if (dtype == DType::string) {
    std::copy_n(static_cast<const std::string*>(from), count, static_cast<std::string*>(to));
  } else if (count > 0) {
    std::memcpy(to, from, static_cast<size_t>(count) * element_size(dtype));
  }
}

void strided_copy(DType dtype, IntSpan shape, const void* from, IntSpan from_strides, void* to,
                  IntSpan to_strides) {
  // Tile and its kin split every axis in two.
  std::array<Axis, 2 * kMaxRank> merged{{{1, 1, 1}}};
  size_t count = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    const Axis axis{shape[i], from_strides[i], to_strides[i]};
    if (axis.extent == 0) return;
    if (axis.extent == 1) continue;
    Axis* const outer = count > 0 ? &merged[count - 1] : nullptr;
    if (outer != nullptr && outer->from == axis.from * axis.extent && outer->to == axis.to * axis.extent) {
      *outer = {outer->extent * axis.extent, axis.from, axis.to};
    } else {
      merged.at(count++) = axis;
    }
  }
  const std::span<Axis> axes(merged.data(), std::max<size_t>(count, 1));
  if (dtype == DType::string) return copy_box<std::string>(axes, from, to);
  switch (element_size(dtype)) {
    case 1:
      return copy_box<Element<1>>(axes, from, to);
    case 2:
      return copy_box<Element<2>>(axes, from, to);
    case 4:
      return copy_box<Element<4>>(axes, from, to);
    case 8:
      return copy_box<Element<8>>(axes, from, to);
    default:
      return copy_box<Element<16>>(axes, from, to);
  }
}

Tensor transposed(const Tensor& tensor, IntSpan permutation) {
  const Ints strides = strides_of(tensor.shape());
  Shape shape;
  Ints from_strides;
  for (const int64_t axis : permutation) {
    shape.push_back(tensor.dim(axis));
    from_strides.push_back(strides[normalise_axis(axis, tensor.rank())]);
  }
  Tensor result(tensor.dtype(), shape);
  strided_copy(tensor.dtype(), shape, tensor.raw(), from_strides, result.raw(), strides_of(shape));
  return result;
}

Tensor aligned(const Tensor& tensor) {
  const size_t alignment = std::clamp<size_t>(element_size(tensor.dtype()), 1, alignof(double));
  return reinterpret_cast<uintptr_t>(tensor.raw()) % alignment == 0 ? tensor : tensor.clone();
}

}  // namespace planish
