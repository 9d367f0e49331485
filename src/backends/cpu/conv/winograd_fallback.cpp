#include "backends/cpu/conv/winograd_fallback.hpp"

#include <bit>
#include <utility>

#include "backends/cpu/conv/winograd.hpp"

namespace planish::cpu {
namespace {

// Rejected outputs are computed this many at a time, since recovering the weights costs as much as about
// twenty of them.
constexpr int64_t kBatchRows = 192;
// A tap is made of at most four points along each of two axes.
constexpr int64_t kMaxTerms = 16;
constexpr int64_t kRecoveredAtOnce = 256;

/// Rounding errors, as a share of the root of a tile's energy, grow with the root of a sum's length, up to
/// that of a slice; the transforms add as much as 96 more terms would. These put the largest measured error
/// at about half of the 1e-3 that is promised.
float noise_floor(int64_t sum_length, bool has_float16_weights) {
  constexpr float kPerTerm = 8e-9F;
  constexpr int64_t kTransformTerms = 96;
  // The rounding of such weights is itself near 1e-3. A stricter test would reject ordinary data.
  constexpr float kOfFloat16 = 1e-5F;
  return has_float16_weights
             ? kOfFloat16
             : kPerTerm * static_cast<float>(std::min<int64_t>(sum_length, kDepthBlock) + kTransformTerms);
}

/// What each point's transformed weight is multiplied by to give one tap of a kernel of `taps`. The first
/// output of a tile whose input is 1 under that tap is the tap itself, so this is a column of the input
/// transform. The last tap is the weight at infinity.
std::array<double, kPoints1d> tap_coefficients(int64_t points, int64_t taps, int64_t tap) {
  std::array<double, kPoints1d> coefficients{};
  if (tap == 0 || tap == taps - 1) {
    coefficients.at(tap == 0 ? 0 : points - 1) = 1;
    return coefficients;
  }
  if (points < kPoints1d) return {0, 1, -1};
  if (tap == 1) return {0, -2 * kWinogradNear, 2 * kWinogradNear, -kWinogradFar / 2, kWinogradFar / 2};
  if (tap == 2) return {-2.5, -2, -2, -0.5, -0.5};
  return {0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar};
}

uint64_t bits_of(Range channels) {
  return UINT64_MAX >> (kWinogradColumns - channels.count) << channels.first;
}

}  // namespace

WinogradFallback::WinogradFallback(const BindRequest& request, const GemmParams& params,
                                   const ConvGeometry& geometry, int64_t tile_size, int64_t block_outputs,
                                   size_t& scratch_bytes)
    : geometry_(geometry),
      tile_size_(tile_size),
      columns_(params.weights.columns),
      groups_(params.groups()),
      depth_(geometry.channels / groups_),
      is_1d_(request.input_shape(0).size() == 3),
      float16_(float16_format(request.input_type(params.weights.values))),
      weights_(params.weights.values),
      gains_(params.convolution.value().guard_gains),
      noise_floor_(noise_floor(request.input_shape(weights_)[1], float16_ != nullptr)),
      rejected_(scratch_bytes, block_outputs) {
  const int64_t rows = std::min(kBatchRows, block_outputs);
  const int64_t width = std::min(round_up(columns_ / groups_, kPanel), kWinogradColumns);
  rows_ = ScratchArray<Row>(scratch_bytes, rows);
  pixels_ = ScratchArray<const float*>(scratch_bytes, rows);
  zeros_ = ScratchArray<float>(scratch_bytes, depth_);
  widened_ = ScratchArray<float>(scratch_bytes, float16_ != nullptr ? kMaxTerms * kRecoveredAtOnce : 0);
  tap_ = ScratchArray<float>(scratch_bytes, depth_ * width);
  sums_ = ScratchArray<float>(scratch_bytes, rows * width);
}

WinogradFallback::Row WinogradFallback::row_of(RejectedOutput output) const {
  const int64_t pixel = output.position / columns_, line = pixel / geometry_.width.output;
  return {output, line / geometry_.height.output * geometry_.height.input,
          geometry_.height.source(line % geometry_.height.output, 0),
          geometry_.width.source(pixel % geometry_.width.output, 0)};
}

const float* WinogradFallback::pixel_under(const Row& row, int64_t kernel_y, int64_t kernel_x,
                                           const float* input) const {
  const int64_t y = row.y + kernel_y, x = row.x + kernel_x * geometry_.width.dilation;
  if (!geometry_.height.holds(y) || !geometry_.width.holds(x)) return nullptr;
  return input + ((row.first_row + y) * geometry_.width.input + x) * geometry_.channels;
}

bool WinogradFallback::reads_only_zeros(const Row& row, const float* input) const {
  const auto is_zero = winograd_kernels().is_zero;
  for (int64_t y = 0; y < geometry_.height.kernel; ++y) {
    for (int64_t x = 0; x < geometry_.width.kernel; ++x) {
      const float* const pixel = pixel_under(row, y, x, input);
      if (pixel != nullptr && !is_zero(pixel, depth_)) return false;
    }
  }
  return true;
}

/// In one dimension `kernel_x` counts within its piece.
size_t WinogradFallback::list_terms(int64_t kernel_y, int64_t kernel_x, std::span<Term> terms) const {
  const int64_t points = is_1d_ ? kPoints1d : tile_size_ + 2, taps = points + 1 - tile_size_;
  const auto down = tap_coefficients(points, taps, kernel_y),
             across = tap_coefficients(points, taps, kernel_x);
  size_t count = 0;
  for (int64_t i = 0; i < points; ++i) {
    for (int64_t j = 0; j < points; ++j) {
      const auto coefficient = static_cast<float>(down.at(i) * across.at(j));
      if (coefficient != 0) terms[count++] = {i * points + j, coefficient};
    }
  }
  return count;
}

/// Leaves these panels of the group's matrix for one tap in `tap_`, packed.
void WinogradFallback::recover_tap(const Frame& frame, const Batch& batch, Range panels, int64_t kernel_y,
                                   int64_t kernel_x, std::byte* scratch) const {
  const KernelPieces pieces(geometry_.width.kernel);
  const int64_t piece = pieces.piece_of(kernel_x);
  std::array<Term, kMaxTerms> terms{};
  const size_t count = list_terms(kernel_y, kernel_x - piece * pieces.size, terms);

  // The layout is [group of columns][point][convolution's group][panel][piece][channel][kPanel].
  const int64_t width = batch.own_columns.count, panel_floats = pieces.count * depth_ * kPanel;
  const auto packed_start = [&](int64_t column) { return column * ceil_div(width, kPanel) / width; };
  const int64_t points = is_1d_ ? kPoints1d : (tile_size_ + 2) * (tile_size_ + 2);
  const int64_t first_panel =
      packed_start(batch.columns.first) * points + packed_start(batch.own_columns.first);
  const int64_t point_stride = packed_start(batch.columns.count) * panel_floats;

  std::array<const float*, kMaxTerms> sources{};
  std::array<float, kMaxTerms> coefficients{};
  float* out = tap_.in(scratch);
  for (int64_t panel = panels.first; panel < panels.end(); ++panel) {
    for (int64_t done = 0; done < depth_ * kPanel; done += kRecoveredAtOnce) {
      const int64_t length = std::min(kRecoveredAtOnce, depth_ * kPanel - done);
      const int64_t start = (first_panel + panel) * panel_floats + piece * depth_ * kPanel + done;
      for (size_t i = 0; i < count; ++i) {
        const int64_t position = start + terms.at(i).point * point_stride;
        float* const widened = widened_.in(scratch) + i * kRecoveredAtOnce;
        if (float16_ != nullptr) float16_->widen(frame.input<uint16_t>(weights_, position), widened, length);
        sources.at(i) = float16_ != nullptr ? widened : frame.input(weights_, position);
        coefficients.at(i) = terms.at(i).coefficient;
      }
      // A few roundings of the type that the weights are stored in.
      const float noise = float16_ != nullptr ? 0x1p-10F : 0x1p-20F;
      winograd_kernels().combine(sources.data(), coefficients.data(), static_cast<int64_t>(count), noise, out,
                                 length);
      out += length;
    }
  }
}

void WinogradFallback::convolve(const Frame& frame, const Batch& batch, const WinogradStore& to,
                                std::byte* scratch) const {
  uint64_t wanted = 0;
  for (const Row& row : batch.rows) wanted |= row.output.channels >> batch.own_columns.first;
  if (wanted == 0) return;
  const int64_t first_panel = std::countr_zero(wanted) / kPanel;
  const Range panels{first_panel,
                     ceil_div(static_cast<int64_t>(std::bit_width(wanted)), kPanel) - first_panel};
  const int64_t stride = round_up(batch.own_columns.count, kPanel);
  float* const sums = sums_.in(scratch) + panels.first * kPanel;
  std::fill_n(zeros_.in(scratch), depth_, 0.0F);
  for (int64_t tap = 0; tap < geometry_.taps(); ++tap) {
    const int64_t y = tap / geometry_.width.kernel, x = tap % geometry_.width.kernel;
    count_work(std::ssize(batch.rows) * depth_);
    recover_tap(frame, batch, panels, y, x, scratch);
    std::ranges::transform(batch.rows, pixels_.in(scratch), [&](const Row& row) {
      const float* const pixel = pixel_under(row, y, x, batch.input);
      return pixel != nullptr ? pixel : zeros_.in(scratch);
    });
    gemm_kernels().multiply({.m = std::ssize(batch.rows),
                             .n = panels.count * kPanel,
                             .depth = depth_,
                             .indirection = pixels_.in(scratch),
                             .b = tap_.in(scratch),
                             .c = sums,
                             .c_stride = stride,
                             .residual = tap > 0 ? sums : nullptr,
                             .b_is_cached = true});
  }
  const float* row_sums = sums_.in(scratch);
  for (const Row& row : batch.rows) {
    winograd_kernels().store(row_sums, batch.own_columns.first, row.output, to);
    row_sums += stride;
  }
}

void WinogradFallback::complete(const Frame& frame, Range columns, const WinogradGuard& guard,
                                const WinogradStore& to, std::byte* scratch) const {
  const std::span<const RejectedOutput> rejected(rejected_.in(scratch), guard.rejected);
  if (rejected.empty()) return;
  const int64_t width = groups_ == 1 ? columns.count : depth_;
  for (int64_t first = 0; first < columns.count; first += width) {
    Batch batch{columns, {first, width}, frame.input(0) + (groups_ == 1 ? 0 : columns.first + first)};
    size_t count = 0;
    const auto flush = [&] {
      batch.rows = {rows_.in(scratch), std::exchange(count, 0)};
      convolve(frame, batch, to, scratch);
    };
    for (RejectedOutput output : rejected) {
      output.channels &= bits_of(batch.own_columns);
      if (output.channels == 0) continue;
      const Row row = row_of(output);
      // The edge of a region of zeros is rejected too, and is common enough to deserve a short cut.
      if (reads_only_zeros(row, batch.input)) {
        winograd_kernels().store(nullptr, 0, output, to);
        continue;
      }
      rows_.in(scratch)[count++] = row;
      if (count == kBatchRows) flush();
    }
    flush();
  }
}

}  // namespace planish::cpu
