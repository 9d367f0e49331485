// Micro-kernels for panels that are stored in float16 or bfloat16, and multiplied in float32.
#include "backends/cpu/gemm/micro_kernels/float16.hpp"

#include <cmath>

#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/gemm/micro_kernels/widening.hpp"

namespace planish::cpu {
namespace {

bool is_exact_in(DType dtype, const Tensor& weights) {
  constexpr int64_t kPiece = 1024;
  std::array<uint16_t, kPiece> narrow_values;
  std::array<float, kPiece> floats;
  for (int64_t done = 0; done < weights.size(); done += kPiece) {
    const int64_t count = std::min(kPiece, weights.size() - done);
    float16_format(dtype)->narrow(weights.data<float>() + done, narrow_values.data(), count);
    float16_format(dtype)->widen(narrow_values.data(), floats.data(), count);
    if (!std::equal(floats.begin(), floats.begin() + count, weights.data<float>() + done)) return false;
  }
  return true;
}

bool suits_bfloat16(const FormatRequest& request) {
  return request.had_float16 && is_exact_in(DType::bfloat16, request.panels);
}

bool suits_float16(const FormatRequest& request) {
  if (request.had_float16 && is_exact_in(DType::float16, request.panels)) return true;
  return request.precision == Precision::fp16 && request.use != GemmUse::cancelling &&
         fits_float16(request.panels);
}

template <DType kType>
Tensor pack_as(WeightStore& store, const Tensor& panels) {
  return narrowed(store, panels, kType);
}

constexpr WeightFormat kBfloat16Format{"bfloat16", suits_bfloat16, pack_as<DType::bfloat16>};
constexpr WeightFormat kFloat16Format{"float16", suits_float16, pack_as<DType::float16>};

class Float16Kernel final : public BoundKernel {
 public:
  /// With `in_registers`, the weights are converted again for each row, and never stored as float32.
  Float16Kernel(const GemmProblem& problem, bool in_registers)
      : weights_(problem.weights.values),
        dtype_(problem.request.input_type(weights_)),
        format_(float16_format(dtype_)),
        in_registers_(in_registers),
        widening_(problem) {}

  std::string describe(std::string_view step) const override { return text("{} of {}", step, dtype_); }

  void reserve(int64_t /*rows*/, size_t& own_bytes, size_t& /*shared_bytes*/) override {
    if (!in_registers_) widening_.reserve(own_bytes);
  }

  void multiply(const Frame& frame, GemmBlock& block, std::byte* scratch) const override {
    const int64_t depth = block.gemm.taps * block.gemm.depth;
    const auto* const b = frame.input<uint16_t>(weights_, block.column * depth);
    if (in_registers_) return format_->multiply_rows(block.gemm, b);
    widening_.multiply(block.gemm, scratch, [&](int64_t panel, int64_t first, int64_t count, float* out) {
      const uint16_t* const stored = b + (panel * depth + first) * kPanel;
      format_->widen(stored, out, count * kPanel);
      return stored + depth * kPanel;
    });
  }

 private:
  InputRef weights_;
  DType dtype_;
  const Float16Format* format_;
  bool in_registers_;
  Widening widening_;
};

bool has_one_or_two_rows(const GemmProblem& problem) {
  return problem.rows <= 2 && !problem.is_indirect;
}

}  // namespace

bool fits_float16(const Tensor& values) {
  constexpr float kMaxPeak = 65504, kMinPeak = 0x1p-12F;
  float peak = 0;
  for (const float value : values.values<float>()) peak = std::max(peak, std::abs(value));
  return peak <= kMaxPeak && peak >= kMinPeak;
}

Tensor narrowed(WeightStore& store, const Tensor& values, DType dtype) {
  Tensor result = store.allocate(values.shape(), dtype);
  float16_format(dtype)->narrow(values.data<float>(), static_cast<uint16_t*>(result.raw()), values.size());
  return result;
}

MicroKernels float16_micro_kernels() {
  return {{"bfloat16, few rows", &kBfloat16Format, bind_kernel<Float16Kernel, true>, has_one_or_two_rows},
          {"bfloat16, widened", &kBfloat16Format, bind_kernel<Float16Kernel, false>},
          {"float16, few rows", &kFloat16Format, bind_kernel<Float16Kernel, true>, has_one_or_two_rows},
          {"float16, widened", &kFloat16Format, bind_kernel<Float16Kernel, false>}};
}

}  // namespace planish::cpu
