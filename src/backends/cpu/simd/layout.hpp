// The vectorised kernels, as plain functions on plain data. Each family is compiled once per instruction set,
// and the functions at the end give the set that this process runs. A kernel uses one thread, allocates
// nothing, and touches no memory past its operands.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace planish::cpu {

/// A packed matrix is cut into panels of this many columns, each stored row after row, the last padded with
/// zeros. A row of a panel is one cache line and a whole number of vectors on every target, so all share one
/// packing.
inline constexpr int64_t kPanel = 16;

/// Rows of a register tile: with two vectors of columns they fill AVX2's 16 registers.
inline constexpr int64_t kTileRows = 6;

/// The deepest slice that is multiplied at once: 32 KiB of a panel.
inline constexpr int64_t kDepthBlock = 512;

/// Skipping zeros works on this many columns at a time.
inline constexpr int64_t kSparseColumns = 4 * kPanel;
inline constexpr int64_t kMinSparseRows = 8;
inline constexpr int64_t kSparseScratchBytes = 67 << 10;

/// Outputs of a depthwise tile. It divides the widths that 224-pixel networks have.
inline constexpr int64_t kDepthwiseWidth = 7;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Asks for a line that is about to be written. One that another core last used takes hundreds of cycles to
/// come, and stores wait for it in turn.
[[gnu::always_inline]] inline void prefetch_for_write(const float* line) {
  __builtin_prefetch(line, 1);
}

/// Applied as results are stored. NaN passes through.
struct Clamp {
  float low = -kInfinity;
  float high = kInfinity;
};

/// c = clamp(a * b + bias + residual). Each sum runs in the same order whatever `m` and `n` are.
struct Gemm {
  int64_t m = 0;
  int64_t n = 0;
  /// A row of `a` is `taps` indirection of `depth` values.
  int64_t depth = 0;
  int64_t taps = 1;
  const float* a = nullptr;
  int64_t a_stride = 0;
  /// In place of `a`: where each stretch starts, as `[tap * m + row]`.
  const float* const* indirection = nullptr;
  /// Packed.
  const float* b = nullptr;
  /// Padded to whole panels; may be null.
  const float* bias = nullptr;
  float* c = nullptr;
  int64_t c_stride = 0;
  /// Laid out as `c`, which it may be; may be null.
  const float* residual = nullptr;
  Clamp clamp{};
  /// Whether `b` is small and used again and again. Otherwise it is read once, ahead of need, and so is the
  /// start of `next_b`.
  bool b_is_cached = false;
  const float* next_b = nullptr;
  /// Whether `c` may be in no cache, or another core's.
  bool c_is_far = false;
  /// `kSparseScratchBytes` with which to skip the zeros of `a`, where it has many; `b` must then be finite.
  std::byte* sparse_scratch = nullptr;
};

struct GemmKernels {
  void (*multiply)(const Gemm&);
  /// Packs `b[row * row_stride + column * column_stride]`.
  void (*pack)(const float* b, int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride,
               float* packed);
  /// to[column * to_stride + row] = from[row * from_stride + column].
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride);
  /// out[row] = the dot product of `x` and that row of `rows`.
  void (*dot_rows)(const float* x, const float* rows, int64_t stride, int64_t count, int64_t length,
                   float* out);
  /// out = the sum of the rows, each times its weight, or times one if there are no weights.
  void (*sum_rows)(const float* weights, const float* rows, int64_t stride, int64_t count, int64_t length,
                   float* out);
  /// Columns of a register tile; a multiple of `kPanel`.
  int64_t tile_columns;
  /// Whether `multiply` makes use of `sparse_scratch`.
  bool can_skip_zeros;
};

/// Functions of one, two or three values. Truth is 1 and falsehood 0.
enum class Function : uint8_t {
  // clang-format off
  identity, affine, clamp, abs, sqrt, reciprocal, floor, ceil, round, exp, log, sin, cos, erf, tanh, sigmoid, swish,
  gelu, gelu_tanh, hard_sigmoid, hard_swish, leaky_relu, elu, softplus, mish, is_nan, is_zero, is_nonzero,
  add, sub, mul, div, min, max, pow, prelu, less, less_or_equal, equal,
  select,
  // clang-format on
  count
};

/// A function with its parameters: `affine` is `x * alpha + beta`, `clamp` is to [alpha, beta], and the
/// others are as their operators have them.
struct Operation {
  Function function = Function::identity;
  float alpha = 0;
  float beta = 0;
};

struct MapKernels {
  /// `out` may be one of the operands.
  using Apply = void (*)(const Operation&, const float* a, const float* b, const float* c, float* out,
                         int64_t count);
  std::array<Apply, static_cast<size_t>(Function::count)> functions;
  void (*fill)(float value, float* out, int64_t count);

  void apply(const Operation& operation, float* values, int64_t count) const {
    functions[static_cast<size_t>(operation.function)](operation, values, values, values, values, count);
  }
};

/// Kernels along one dense row. Each may write over its input.
struct RowKernels {
  float (*sum)(const float* x, int64_t count);
  /// NaN if any is.
  float (*max)(const float* x, int64_t count);
  /// Leaves exp(x * scale + mask - peak) in `out`, and returns their sum. `mask` may be null.
  float (*exponentiate)(const float* x, float scale, const float* mask, float* out, int64_t count);
  void (*scale)(const float* x, float factor, float* out, int64_t count);
  void (*scale_columns)(const float* x, const float* factors, float* out, int64_t rows, int64_t columns);
  /// Each row of a packed panel times its own factor.
  void (*scale_panel)(const float* panel, const float* factors, float* out, int64_t rows);
  /// Layer normalisation, or without `centres` RMS normalisation. `gain` and `bias` may be null.
  void (*standardise)(const float* x, const float* gain, const float* bias, float epsilon, bool centres,
                      float* out, int64_t count);
};

/// Neighbouring outputs of a depthwise convolution, channels last; or of one whose groups have a few members.
struct Depthwise {
  int64_t channels = 0;
  /// At most `kDepthwiseWidth`.
  int64_t outputs = 0;
  int64_t kernel_rows = 0;
  /// For each kernel row, the `(kDepthwiseWidth - 1) * stride + width` pixels that the tile passes over.
  const float* const* pixels = nullptr;
  /// Added to each of them, so that one list serves all the tiles inside a line.
  int64_t offset = 0;
  /// [member][kernel_rows][width][channels].
  const float* weights = nullptr;
  /// Padded to whole panels.
  const float* bias = nullptr;
  Clamp clamp{};
  float* out = nullptr;
};

struct WindowKernels {
  using DepthwiseTile = void (*)(const Depthwise&);
  /// For a kernel of this width and stride and groups of this size, or null. With all three 1 it is always
  /// there, and serves for any window whose taps are listed as rows; the others need at least `kPanel`
  /// channels.
  DepthwiseTile (*depthwise)(int64_t width, int64_t stride, int64_t members);
  void (*max_of)(const float* const* pixels, int64_t count, int64_t channels, float* out);
  void (*mean_of)(const float* const* pixels, int64_t count, int64_t channels, float divisor, float* out);
};

/// Transformed weights are [groups of this many output channels][point][packed matrix], so that a task reads
/// them straight through.
inline constexpr int64_t kWinogradColumns = 64;

/// Where Winograd's results go, for a group of at most `kWinogradColumns` channels: clamp(sum + bias +
/// residual).
struct WinogradStore {
  /// The group's first channel in the first pixel of the batch. A pixel's `position` counts from here.
  float* out = nullptr;
  /// Laid out as `out`, which it may be; may be null.
  const float* residual = nullptr;
  const float* bias = nullptr;
  Clamp clamp{};
};

/// A pixel, and a bit for each channel of the group that has not been stored.
struct RejectedOutput {
  int64_t position;
  uint64_t channels;
};

/// Winograd's method mixes all the inputs of a tile, and those that an output does not read cancel only to
/// within their rounding errors. So one huge input swamps the other outputs, and NaN or an infinity makes
/// them NaN. The kernels therefore compare each output with the products that it was made from, and where it
/// is too small to be trusted they list it and leave its memory alone.
struct WinogradGuard {
  /// For each channel, 1 over the sum of the squares of its weights, which puts all channels on one scale.
  const float* gains = nullptr;
  /// The least ratio of an output's square to the sum of the squares of its tile's products.
  float noise_floor = 0;
  /// The end of the list, which kernels advance. They may add entries with no channels.
  RejectedOutput* rejected = nullptr;
};

/// One tile's results on their way out of the Winograd domain.
struct WinogradOutput {
  const float* products = nullptr;
  /// Between the products of neighbouring points.
  int64_t point_stride = 0;
  int64_t channels = 0;
  /// Of the tile that lie inside the image.
  int64_t rows = 0;
  int64_t columns = 0;
  /// Of its first pixel.
  int64_t position = 0;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
};

/// F(n x n, 3 x 3). Channels are a multiple of `kPanel`.
struct WinogradTransforms {
  /// From (n + 2)^2 pixels to as many points.
  void (*input)(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
  void (*output)(const WinogradOutput&, const WinogradStore&, WinogradGuard&);
};

/// F(4,3) samples at 0, infinity, and plus and minus these two. They lose less precision than 1 and 2 do.
inline constexpr double kWinogradNear = 0.70710678118654752;
inline constexpr double kWinogradFar = 2 * kWinogradNear;

/// In one dimension those six points serve F(4,3), F(3,4) and F(2,5) alike.
inline constexpr int64_t kPoints1d = 6;

/// Tiles along a line of channels-last pixels, and their values at each point.
struct Tiles1d {
  int64_t count = 0;
  /// Outputs of each: 2, 3 or 4.
  int64_t size = 0;
  /// Each one's first pixel. Those before 0, and from `length` on, are outside the line.
  const int64_t* starts = nullptr;
  int64_t length = 0;
  int64_t dilation = 1;
  /// A multiple of `kPanel`.
  int64_t channels = 0;
  /// [point][tile][channel].
  float* points = nullptr;
  int64_t point_stride = 0;
};

struct WinogradKernels {
  WinogradTransforms two;
  WinogradTransforms four;
  void (*input_1d)(const Tiles1d&, const float* line, const float* padding);
  /// `position` is that of the line's first pixel.
  void (*output_1d)(const Tiles1d&, int64_t position, int64_t pixel_stride, const WinogradStore&,
                    WinogradGuard&);

  // The rest serve the direct method, for rejected outputs. Lengths are multiples of 8.
  bool (*is_zero)(const float* values, int64_t length);
  /// out = the sum of the rows, each times its coefficient, or 0 where that is at most `noise` times the sum
  /// of the terms' magnitudes. So a tap that was 0 comes back as 0. `length` is a multiple of `kPanel`.
  void (*combine)(const float* const* rows, const float* coefficients, int64_t count, float noise, float* out,
                  int64_t length);
  /// Stores the channels that were rejected. `sums` starts at `first_channel`; null stands for zeros.
  void (*store)(const float* sums, int64_t first_channel, RejectedOutput, const WinogradStore&);
};

const GemmKernels& gemm_kernels();
const MapKernels& map_kernels();
const RowKernels& row_kernels();
const WindowKernels& window_kernels();
const WinogradKernels& winograd_kernels();

}  // namespace planish::cpu
