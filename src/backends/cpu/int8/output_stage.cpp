#include "backends/cpu/int8/output_stage.hpp"

#include "backends/cpu/steps.hpp"
#include "base/dtype.hpp"

namespace planish::cpu {

QuantParams quant_params_of(DType dtype, float scale, const void* zero_point) {
  const uint8_t flip = dtype == DType::int8 ? QuantParams::kSigned : 0;
  return {scale, (zero_point != nullptr ? *static_cast<const uint8_t*>(zero_point) : 0) ^ flip, flip};
}

bool is_plain_quantiser(const InferContext& inputs, DType result) {
  const bool quantises = inputs.node().is("QuantizeLinear");
  const auto is_single = [&](size_t i) {
    return !inputs.has_input(i) || (inputs.fact(i).shape && product(inputs.shape(i)) == 1);
  };
  return is_8_bit(quantises ? result : inputs.dtype(0)) &&
         (quantises ? inputs.dtype(0) : result) == DType::float32 && inputs.dtype(1) == DType::float32 &&
         inputs.attrs().get_int("precision", 0) <= static_cast<int64_t>(DType::float32) && is_single(1) &&
         is_single(2);
}

OutputStage::OutputStage(const BindRequest& request, const GemmParams& params)
    : params_(params.int8.value()),
      columns_(params.weights.columns),
      has_float_sums_(params.method() == ConvMethod::depthwise),
      data_type_(request.input_type(params.data)),
      scale_count_(params_.scale ? element_count(request.input_shape(params_.scale)) : 0),
      epilogue_(params.post_ops) {
  const DType dtype = params_.result_type;
  const Int8Kernels& kernels = int8_kernels();
  result_bytes_ = static_cast<int64_t>(element_size(dtype));
  finish_ = is_8_bit(dtype) ? kernels.to_int8 : dtype == DType::int32 ? kernels.to_int32 : kernels.to_floats;
}

void OutputStage::reserve(size_t& shared_bytes) {
  offsets_ = ScratchArray<int32_t>(shared_bytes, padded_bias_size(columns_));
  scales_ = ScratchArray<float>(shared_bytes, padded_bias_size(columns_));
  no_bias_ = ScratchArray<float>(shared_bytes, padded_bias_size(columns_));
}

QuantParams OutputStage::data_quant_params(const Frame& frame) const {
  return quant_params_of(data_type_, 1, frame.input<uint8_t>(params_.data_zero_point));
}

void OutputStage::prepare(const Frame& frame, int32_t data_offset) const {
  const int32_t* const bias = terms(frame, integer_bias);
  const int32_t* const sums = terms(frame, column_sum);
  int32_t* const offsets = offsets_.in(frame.scratch);
  const int64_t padded = padded_bias_size(columns_);
  for (int64_t i = 0; i < padded; ++i)
    offsets[i] = static_cast<int32_t>(bias[i] - int64_t{data_offset} * sums[i]);
  float* const scales = scales_.in(frame.scratch);
  if (scale_count_ > 0) std::copy_n(frame.input(params_.scale), scale_count_, scales);
  map_kernels().fill(scale_count_ > 0 ? scales[0] : 1, scales + scale_count_, padded - scale_count_);
  if (epilogue_.bias(frame) == nullptr) map_kernels().fill(0, no_bias_.in(frame.scratch), padded);
}

Sums OutputStage::block_of(const Frame& frame, Range pixels, Range columns) const {
  const int64_t position = pixels.first * columns_ + columns.first;
  const float* const bias = epilogue_.bias(frame);
  return {.rows = pixels.count,
          .columns = columns.count,
          .are_floats = has_float_sums_,
          .offsets = offsets_.in(frame.scratch) + columns.first,
          .scales = scales_.in(frame.scratch) + columns.first,
          .bias = (bias != nullptr ? bias : no_bias_.in(frame.scratch)) + columns.first,
          .residual = epilogue_.residual(frame, position),
          .clamp = epilogue_.clamp(),
          .quant_params = params_.result,
          .out = frame.output<std::byte>() + position * result_bytes_,
          .out_stride = columns_};
}

void OutputStage::finish(const Frame& frame, const void* sums, int64_t stride, Range pixels,
                         Range columns) const {
  Sums block = block_of(frame, pixels, columns);
  block.sums = static_cast<const int32_t*>(sums);
  block.sums_stride = stride;
  finish_(block);
  epilogue_.finish(static_cast<float*>(block.out), pixels.count, columns.count, columns_);
}

}  // namespace planish::cpu
