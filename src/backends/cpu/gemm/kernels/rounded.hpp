// Kernels for a float32 layer that is multiplied in integers. Its weights are rounded at build time, with a
// scale for each column. Its data is rounded at run time, with a scale for each row.
#pragma once

#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "backends/cpu/int8/kernels/int8.hpp"

namespace planish::cpu {

/// Deeper sums of 8-bit products could overflow.
inline constexpr int64_t kMaxRoundedDepth = 1 << 16;

/// A panel is its groups of codes, as `IntegerGemm` takes them, and then a row for each of these.
enum ColumnTerm : uint8_t {
  /// Floats.
  column_scale,
  column_code_sum,
  /// What multiplying 16-bit codes in pairs adds to the sums.
  column_excess,
  kColumnTerms,
};

/// A row's values are `base + code * step`.
struct RowTerms {
  float step, base;
  int32_t excess;
  /// Among the rows of the `Gemm`.
  int32_t row;
};

struct RowRounding {
  /// 8 or 16.
  int bits = 0;
  /// Of one code as it is stored, and what is taken off an 8-bit one first: see `Int8Gemm`.
  int64_t code_bytes = 0;
  int32_t offset = 0;
  bool is_paired = false;
  /// If set, each value is first multiplied by its gain and added to its shift. Both are as long as a row.
  const float* gains = nullptr;
  const float* shifts = nullptr;
  /// Scratch memory for one row.
  float* floats = nullptr;
  /// A whole vector of codes may be written from anywhere in a row.
  std::byte* codes = nullptr;
  int64_t stride = 0;
  RowTerms* terms = nullptr;
};

struct RoundedKernels {
  /// Rounds those rows of `a` that are live, one after another. A row that is not finite gets a step of NaN.
  void (*round_rows)(const Gemm&, const RowRounding&);
  /// From `depth` rows of a float32 panel.
  void (*round_panel)(const float* panel, int64_t depth, int bits, int32_t* out);
  /// Writes the `Gemm`'s results from this column on, from the sums that `product` has left.
  void (*finish)(const Gemm&, int64_t column, const IntegerGemm& product, const RowRounding&);
  /// `multiply_int16`, in pairs and so with both excesses. It takes whole tiles of four rows. Null where the
  /// processor lacks the instructions.
  void (*multiply_in_pairs)(const IntegerGemm&);
  /// Adds the square of each weight over that of its column's peak, to sums that are laid out as the panel.
  void (*add_relative_squares)(const float* panel, int64_t depth, float* sums);
};

const RoundedKernels& rounded_kernels();

}  // namespace planish::cpu
