#include "backends/cpu/gemm/weights.hpp"

#include <atomic>

#include "backends/cpu/steps.hpp"
#include "base/log.hpp"

namespace planish::cpu {
namespace {

// A slice of widened weights stays in the nearest cache while the rows pass it.
constexpr int64_t kWidenedDepth = kDepthBlock / 2;
// As many bytes of a panel as the fp32 kernel takes at once.
constexpr int64_t kPairDepth = 2 * kDepthBlock;
// Up to here, converting the weights again for each row is quicker than storing them.
constexpr int64_t kFewRows = 2;

/// The part of a product that is one slice of its depth, so far as the results go.
Gemm slice_of(const Gemm& whole, bool is_first, bool is_last) {
  Gemm slice = whole;
  if (!is_last) slice.clamp = {};
  if (is_first) return slice;
  slice.bias = nullptr;
  slice.residual = whole.c;
  slice.c_is_far = false;
  return slice;
}

void note_missing_dot_product() {
  static std::atomic_flag is_noted;
  if (bf16_kernels().has_dot_product || is_noted.test_and_set()) return;
  log_message(Severity::warning,
              "this processor has no bf16 dot product, so an engine's bf16 values are multiplied in fp32");
}

}  // namespace

const Float16Format* float16_format(DType dtype) {
  if (dtype == DType::float16) return &float16_kernels().float16;
  return dtype == DType::bfloat16 ? &float16_kernels().bfloat16 : nullptr;
}

BlockWeights block_weights(const Frame& frame, const BlockLayout& layout, DType zero_type,
                           float common_zero) {
  return {.layout = layout,
          .codes = frame.input<uint32_t>(1),
          .scales = frame.input(kBlockScales),
          .whole_zeros = zero_type == DType::uint8 ? frame.input<uint8_t>(kBlockZeros) : nullptr,
          .fractional_zeros = zero_type == DType::float32 ? frame.input(kBlockZeros) : nullptr,
          .common_zero = common_zero};
}

Widening::Widening(size_t& scratch_bytes, int64_t stretch)
    : floats_(scratch_bytes, std::max(kWidenedDepth, stretch) * gemm_kernels().tile_columns) {}

void Widening::multiply(const Gemm& whole, std::byte* scratch, Widen widen) const {
  const GemmKernels& kernels = gemm_kernels();
  const int64_t depth = whole.taps * whole.depth;
  // A stretch is never cut.
  const int64_t unit = whole.indirection != nullptr ? whole.depth : 1;
  const Parts slices(depth, ceil_div(depth / unit, std::max<int64_t>(kWidenedDepth / unit, 1)), unit);
  float* const floats = floats_.in(scratch);
  for (int64_t index = 0; index < slices.count(); ++index) {
    const Range rows = slices[index];
    Gemm slice = slice_of(whole, rows.first == 0, rows.end() == depth);
    if (whole.indirection != nullptr) {
      slice.indirection += rows.first / unit * whole.m;
      slice.taps = rows.count / unit;
    } else {
      slice.a += rows.first;
      slice.depth = rows.count;
    }
    slice.b = floats;
    slice.b_is_cached = false;
    for (int64_t column = 0; column < whole.n; column += kernels.tile_columns) {
      Gemm part = slice;
      part.n = std::min(kernels.tile_columns, whole.n - column);
      part.c += column;
      if (part.bias != nullptr) part.bias += column;
      if (part.residual != nullptr) part.residual += column;
      for (int64_t i = 0; i < part.n; i += kPanel) {
        part.next_b = static_cast<const float*>(
            widen((column + i) / kPanel, rows.first, rows.count, floats + i * rows.count));
      }
      kernels.multiply(part);
    }
  }
}

void Widening::multiply(const Gemm& whole, std::byte* scratch, const BlockWeights& weights,
                        int64_t first_panel) const {
  const BlockKernels& kernels = block_kernels();
  const BlockLayout& layout = weights.layout;
  multiply(whole, scratch, [&](int64_t panel, int64_t first, int64_t count, float* out) {
    kernels.widen(weights, first_panel + panel, first, count, out);
    return weights.codes + ((first_panel + panel + 1) * layout.words() + first * layout.bits / 32) * kPanel;
  });
}

Weights::Weights(const BindRequest& request, size_t& scratch_bytes, int64_t rows, int64_t task_rows,
                 int64_t stretch)
    : dtype_(request.inputs[1]->dtype), has_few_rows_(rows <= kFewRows && stretch == 0) {
  if (dtype_ == kPairType) {
    note_missing_dot_product();
    const int64_t depth = std::min(2 * request.input_shape(1)[1], kPairDepth);
    rounded_ = ScratchArray<uint16_t>(scratch_bytes, (task_rows + kTileRows) * depth);
  } else if (dtype_ != DType::float32 && !has_few_rows_) {
    widening_ = Widening(scratch_bytes, stretch);
  } else if (rows >= kMinSparseRows && skips_zeros(request)) {
    skips_zeros_ = true;
    sparse_ = ScratchArray<std::byte>(scratch_bytes, kSparseScratchBytes);
  }
}

std::string Weights::describe(std::string_view kernel) const {
  if (dtype_ == DType::float32) return std::string(kernel);
  return dtype_ == kPairType ? text("bf16 {}", kernel) : text("{} of {}", kernel, dtype_);
}

void Weights::multiply_narrow(const Gemm& gemm, const Frame& frame, int64_t column,
                              std::byte* scratch) const {
  const int64_t depth = gemm.taps * gemm.depth;
  if (dtype_ == kPairType)
    return multiply_pairs(gemm, frame.input<uint32_t>(1) + column * ceil_div(depth, 2), scratch);
  const Float16Format& format = *float16_format(dtype_);
  const uint16_t* const b = frame.input<uint16_t>(1) + column * depth;
  if (has_few_rows_) return format.multiply_rows(gemm, b);
  widening_.multiply(gemm, scratch, [&](int64_t panel, int64_t first, int64_t count, float* out) {
    const uint16_t* const halves = b + (panel * depth + first) * kPanel;
    format.widen(halves, out, count * kPanel);
    return halves + depth * kPanel;
  });
}

void Weights::multiply_pairs(const Gemm& whole, const uint32_t* b, std::byte* scratch) const {
  const auto narrow = float16_kernels().bfloat16.narrow;
  const int64_t depth = whole.taps * whole.depth;
  const Parts slices(depth, ceil_div(depth, kPairDepth), 2);
  for (int64_t index = 0; index < slices.count(); ++index) {
    const Range slice = slices[index];
    const int64_t length = round_up(slice.count, 2);
    uint16_t* out = rounded_.in(scratch);
    for (int64_t row = 0; row < whole.m; ++row, out += length) {
      out[length - 1] = 0;
      for (int64_t tap = slice.first / whole.depth; tap * whole.depth < slice.end(); ++tap) {
        const float* const stretch = whole.indirection != nullptr ? whole.indirection[tap * whole.m + row]
                                                                  : whole.a + row * whole.a_stride;
        const int64_t first = std::max(slice.first, tap * whole.depth);
        narrow(stretch + (first - tap * whole.depth), out + (first - slice.first),
               std::min(slice.end(), (tap + 1) * whole.depth) - first);
      }
    }
    if (whole.m % kTileRows > 1) std::fill_n(out, (kTileRows - whole.m % kTileRows) * length, 0);
    bf16_kernels().multiply(slice_of(whole, slice.first == 0, slice.end() == depth),
                            {.a = reinterpret_cast<const uint32_t*>(rounded_.in(scratch)),
                             .b = b + slice.first / 2 * kPanel,
                             .panel_stride = ceil_div(depth, 2) * kPanel,
                             .count = length / 2});
  }
}

}  // namespace planish::cpu
