// What the methods of an int8 layer share.
#pragma once

#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/int8/kernels/int8.hpp"
#include "base/dtype.hpp"

namespace planish::cpu {

/// `zero_point` is a byte of that type, and may be null.
QuantParams quant_params_of(DType dtype, float scale, const void* zero_point);

/// Whether a QuantizeLinear or DequantizeLinear goes between float32 and bytes, in float32 arithmetic, with
/// one scale and zero point. `result` is the type of its output.
bool is_plain_quantiser(const InferContext& inputs, DType result);

/// Takes the int32 sums of a layer to its results, as its `Int8Params` and post-operations say.
class OutputStage {
 public:
  /// A column's sum is of its weights less their zero point.
  enum Term : uint8_t { integer_bias, column_sum, weight_zero_point, kTermCount };

  OutputStage(const BindRequest& request, const GemmParams& params);
  /// Also reserves.
  OutputStage(const BindRequest& request, const GemmParams& params, size_t& shared_bytes)
      : OutputStage(request, params) {
    reserve(shared_bytes);
  }

  void reserve(size_t& shared_bytes);

  int64_t columns() const { return columns_; }
  const int32_t* terms(const Frame& frame, Term term) const {
    return frame.input<int32_t>(params_.terms, term * padded_bias_size(columns_));
  }
  /// With a scale of 1.
  QuantParams data_quant_params(const Frame& frame) const;

  /// Once per run. The values that the kernel multiplies are larger by `data_offset` than the data less its
  /// zero point.
  void prepare(const Frame& frame, int32_t data_offset) const;
  /// All but the sums themselves, for a kernel that finishes its own.
  Sums block_of(const Frame& frame, Range pixels, Range columns) const;
  /// The sums are int32, or for a depthwise layer floats.
  void finish(const Frame& frame, const void* sums, int64_t stride, Range pixels, Range columns) const;

 private:
  Int8Params params_;
  int64_t columns_;
  bool has_float_sums_;
  DType data_type_;
  int64_t scale_count_;
  int64_t result_bytes_;
  Int8Kernels::Finish finish_;
  Epilogue epilogue_;
  ScratchArray<int32_t> offsets_;
  ScratchArray<float> scales_, no_bias_;
};

Call bind_int8_winograd(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry);
Call bind_int8_depthwise(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry);

}  // namespace planish::cpu
