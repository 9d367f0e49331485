// The kernels for 8-bit tensors. Every sum is exact: no instruction is given operands that saturate it.
#pragma once

#include "backends/cpu/simd/layout.hpp"

namespace planish::cpu {

/// Quantisation parameters: value = (code - zero_point) * scale. Kernels flip the top bit of an int8, which
/// makes it a uint8 that is 128 larger, so they need to know only one type.
struct QuantParams {
  static constexpr uint8_t kSigned = 0x80;

  float scale = 1;
  /// After the flip: from 0 to 255.
  int32_t zero_point = 0;
  uint8_t flip = 0;
  PLANISH_FIELDS(scale, zero_point, flip)

  /// The byte that stands for zero.
  uint8_t zero() const { return static_cast<uint8_t>(zero_point ^ flip); }
};

/// Integer matrices are packed in 32-bit groups along the depth, of four int8 or of two int16. A row of a
/// panel holds one group for each of its `kPanel` columns.
inline constexpr int64_t kGroupBytes = 4;

/// `gather` may write this far past a row, and reads as far past the values of a tap where the memory goes
/// on.
inline constexpr int64_t kGatherOverrun = 64;

/// Lays out the rows of a GEMM's left-hand side.
struct Gather {
  int64_t rows = 0;
  int64_t taps = 0;
  int64_t depth = 0;
  /// As `[tap * rows + row]`.
  const uint8_t* const* indirection = nullptr;
  /// Of the tensor that they lie in.
  const uint8_t* end = nullptr;
  uint8_t flip = 0;
  std::byte* out = nullptr;
  int64_t out_stride = 0;
};

struct Sums;

/// c = a * b, wrapping at 32 bits.
struct IntegerGemm {
  int64_t m = 0;
  /// Whole panels.
  int64_t n = 0;
  /// The depth, in groups of `b`.
  int64_t groups = 0;
  const std::byte* a = nullptr;
  int64_t a_stride = 0;
  const int32_t* b = nullptr;
  int64_t panel_stride = 0;
  int32_t* c = nullptr;
  int64_t c_stride = 0;
  /// Whether to add to `c`.
  bool adds = false;
  /// If set, the sums are requantised to 8 bits as this says, and `c` is only scratch memory.
  const Sums* requantised = nullptr;
};

/// Gathered rows times int8 weights.
struct Int8Gemm {
  void (*gather)(const Gather&);
  void (*multiply)(const IntegerGemm&);
  /// Of one gathered value.
  int64_t gathered_bytes;
  /// What gathering takes off each value after the flip.
  int32_t gathered_offset;
  /// Whether it heeds `IntegerGemm::requantised`.
  bool can_requantise = false;
};

/// Clipped weights are those in which each pair of neighbours adds up to no more than this in magnitude. The
/// sum of two products then fits 16 bits, so `vpmaddubsw` is exact. It needs a third fewer instructions than
/// int16 does.
inline constexpr int kMaxClippedPair = 128;

/// Multiplies by the outliers: what clipping took off the weights, in one or two pairs of a hundred.
struct Outliers {
  /// `stride` must leave room for this many more rows.
  static constexpr int64_t kOverrun = 3 * kPanel;

  int64_t rows = 0;
  int64_t columns = 0;
  /// The gathered rows, as [groups, rows].
  const int32_t* transposed_rows = nullptr;
  /// Where each column's entries start in `list`, and where the last one's end.
  const int32_t* starts = nullptr;
  /// An entry is the number of a group, and then four weights.
  const int32_t* list = nullptr;
  /// [columns, rows].
  int32_t* out = nullptr;
  int64_t stride = 0;
};

struct IntegerGemmKernels {
  Int8Gemm any, clipped;
  void (*multiply_outliers)(const Outliers&);
  void (*multiply_int16)(const IntegerGemm&);
  /// On Arm's matrix instructions. Its `multiply` is null without them.
  Int8Gemm matrix{};
};

/// Turns a block of sums into results: `(sum + offset) * scale + bias`, by column, then the clamp. The three
/// lists are padded as a bias is.
struct Sums {
  int64_t rows = 0;
  int64_t columns = 0;
  /// Readable up to a whole vector.
  const int32_t* sums = nullptr;
  int64_t sums_stride = 0;
  /// Whether they are really floats, of whole numbers.
  bool are_floats = false;
  const int32_t* offsets = nullptr;
  const float* scales = nullptr;
  const float* bias = nullptr;
  /// For a float result; laid out as `out`, and may be null.
  const float* residual = nullptr;
  Clamp clamp{};
  /// For an 8-bit result, whose scale is already in `scales`.
  QuantParams quant_params{};
  void* out = nullptr;
  int64_t out_stride = 0;
};

/// These round as the reference kernels do, and so give the same bits.
struct Int8Kernels {
  using Finish = void (*)(const Sums&);
  Finish to_int32, to_floats, to_int8;

  void (*quantise)(const float* x, int64_t count, const QuantParams&, uint8_t* out);
  void (*dequantise)(const uint8_t* x, int64_t count, const QuantParams&, float* out);
  /// The least range that holds zero and every value but NaN.
  Clamp (*range)(const float* x, int64_t count);
  /// sums -= values * factor, over whole panels.
  void (*subtract_multiple)(const int32_t* values, int32_t factor, int64_t count, int32_t* sums);
  /// The parameters are those of `a`, `b` and `out`, which may be either of them.
  using Binary = void (*)(const uint8_t* a, const uint8_t* b, int64_t count,
                          const std::array<QuantParams, 3>&, Clamp, uint8_t* out);
  Binary add, multiply;
  /// The table has 256 entries.
  void (*look_up)(const uint8_t* x, int64_t count, const uint8_t* table, uint8_t* out);
  void (*max_of)(const uint8_t* const* pixels, int64_t count, int64_t channels, uint8_t flip, uint8_t* out);
  /// The parameters are those of the pixels and of `out`.
  void (*mean_of)(const uint8_t* const* pixels, int64_t count, int64_t channels, double divisor,
                  const std::array<QuantParams, 2>&, uint8_t* out);
};

/// Output rows of a 3x3 depthwise convolution. Its `Sums` give the channels and say how to requantise the
/// results.
struct Int8Depthwise {
  static constexpr int64_t kMinChannels = 2 * kPanel;

  int64_t lines = 0;
  /// The three input rows of each; one in the padding is `padding`.
  const uint8_t* const* sources = nullptr;
  /// A row of the byte that stands for zero.
  const uint8_t* padding = nullptr;
  int64_t input_width = 0;
  int64_t output_width = 0;
  int64_t pad = 0;
  uint8_t flip = 0;
  /// Whole numbers, as [9, channels].
  const float* weights = nullptr;
};

struct Int8DepthwiseKernels {
  using Convolve = void (*)(const Int8Depthwise&, const Sums&);
  Convolve stride_one, stride_two;
};

/// Winograd's method in integers, at the points 0, 1, -1, 2, -2 and infinity. Transformed pixels and weights
/// fit 16 bits. Their sums may wrap, since only the result, times `exact_winograd_gain`, must fit 32.
struct IntegerWinogradTransforms {
  void (*input)(const uint8_t* const* pixels, int64_t channels, const QuantParams&, int16_t* points,
                int64_t point_stride);
  /// Gives [size, size, channels].
  void (*output)(const int32_t* products, int64_t point_stride, int64_t channels, int32_t* sums);
};

/// The fractions in the weights' transform are cleared by 2 along each axis for F(2,3), and by 24 for F(4,3).
/// Of 24 * 24 the odd factor 9 can be divided out whatever has wrapped, which leaves 64.
constexpr int64_t exact_winograd_gain(int64_t size) {
  return size == 2 ? 4 : 64;
}

struct IntegerWinogradKernels {
  IntegerWinogradTransforms two;
  IntegerWinogradTransforms four;
};

const IntegerGemmKernels& integer_gemm_kernels();
const Int8Kernels& int8_kernels();
const Int8DepthwiseKernels& int8_depthwise_kernels();
const IntegerWinogradKernels& integer_winograd_kernels();

}  // namespace planish::cpu
