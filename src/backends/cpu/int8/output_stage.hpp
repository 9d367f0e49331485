// What the ways of computing an `ops::kIntegerProduct` share.
#pragma once

#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/int8/kernels/int8.hpp"

namespace planish::cpu {

/// `zero_point` is a byte of that type, and may be null.
QuantParams quant_params_of(DType dtype, float scale, const void* zero_point);

/// The attribute that holds the quant_params of a node's operands and then of its result.
Attribute encodings_attribute(std::initializer_list<QuantParams> quant_params);
QuantParams stored_encoding(const Attributes& attrs, size_t index);

inline bool is_8_bit(DType dtype) {
  return dtype == DType::uint8 || dtype == DType::int8;
}

/// Whether a QuantizeLinear or DequantizeLinear goes between float32 and bytes, in float32 arithmetic, with
/// one scale and zero point. `result` is the type of its output.
bool is_plain_quantiser(const InferContext& inputs, DType result);

/// Takes a layer's sums to its results, which are `output_dtype`: int32, float32 or bytes.
class OutputStage {
 public:
  /// The inputs after `Epilogue`'s. The terms are int32, [`kTermCount`, `padded_bias_size`].
  static constexpr size_t kTerms = 4;
  /// Of the data; optional.
  static constexpr size_t kZeroPoint = 5;
  /// One, or one per column; optional.
  static constexpr size_t kScale = 6;
  /// There if the weights are clipped: `Outliers`'s starts, and then its list.
  static constexpr size_t kExcess = 7;

  /// A column's sum is of its weights less their zero point.
  enum Term : uint8_t { integer_bias, column_sum, weight_zero_point, kTermCount };

  /// Takes shared scratch memory after `bytes` of others'.
  OutputStage(const BindRequest& request, size_t& bytes);

  int64_t columns() const { return columns_; }
  const int32_t* terms(const Frame& frame, Term term) const {
    return frame.input<int32_t>(kTerms) + term * padded_bias_size(columns_);
  }
  /// With a scale of 1.
  QuantParams data_quant_params(const Frame& frame) const;

  /// Once per run. `outliers` is by how much the values that are multiplied exceed the data less its zero
  /// point.
  void prepare(const Frame& frame, int32_t outliers) const;
  /// All but the sums themselves, for a kernel that finishes its own.
  Sums block_of(const Frame& frame, Range pixels, Range columns) const;
  /// The sums are int32, or for a depthwise layer floats.
  void finish(const Frame& frame, const void* sums, int64_t stride, Range pixels, Range columns) const;

 private:
  int64_t columns_;
  bool has_float_sums_;
  DType data_type_;
  size_t input_count_;
  int64_t scale_count_;
  int64_t result_bytes_;
  Int8Kernels::Finish finish_;
  QuantParams result_;
  Epilogue epilogue_;
  ScratchArray<int32_t> offsets_;
  ScratchArray<float> scales_, no_bias_;
};

Call bind_integer_winograd(const BindRequest& request, const ConvGeometry& geometry, int64_t size);
Call bind_integer_depthwise(const BindRequest& request, const ConvGeometry& geometry);

}  // namespace planish::cpu
