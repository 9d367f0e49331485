// Reductions, searches and scans along one axis, in several element types.
#pragma once

#include "backends/cpu/simd/layout.hpp"
#include "planish/tensor.hpp"

namespace planish::cpu {

/// The most lines that a kernel takes side by side, since it keeps a running value for each on the stack.
inline constexpr int64_t kMaxColumns = 512;

/// Lines of `length` elements. With a `stride` of 1 they are dense and follow one another. Otherwise they lie
/// side by side, as the columns of a matrix whose rows are `stride` apart.
struct Lines {
  int64_t count = 0;
  int64_t length = 0;
  int64_t stride = 1;
};

enum class Reduction : uint8_t { sum, mean, sum_square, l1, l2, log_sum, prod, max, min };

struct ScanOptions {
  bool is_exclusive = false;
  bool is_reversed = false;
};

/// Sums and products of floats are made in float64, as the reference kernels make them. Integers wrap.
struct AxisKernels {
  /// Gives one element for each line.
  void (*reduce)(Reduction, const void* x, const Lines&, void* out) = nullptr;
  /// The position of the maximum or the minimum. NaN counts as both.
  void (*search)(bool is_max, bool takes_last, const void* x, const Lines&, int64_t* out) = nullptr;
  /// These give lines that are laid out as those of `x`, and may write over them.
  void (*accumulate)(bool multiplies, ScanOptions, const void* x, const Lines&, void* out) = nullptr;
  /// Divides by the `l1` or the `l2` norm.
  void (*normalise)(Reduction norm, const void* x, const Lines&, void* out) = nullptr;
};

struct AxisKernelsByType {
  /// For bytes, which also serve bool, `reduce` takes only `max` and `min`. Other types have no kernels.
  AxisKernels (*of)(DType);
};

const AxisKernelsByType& axis_kernels();

}  // namespace planish::cpu
