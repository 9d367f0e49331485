#include "backends/cpu/int8/output_stage.hpp"

#include "backends/cpu/steps.hpp"
#include "base/dtype.hpp"

namespace planish::cpu {

QuantParams quant_params_of(DType dtype, float scale, const void* zero_point) {
  const uint8_t flip = dtype == DType::int8 ? QuantParams::kSigned : 0;
  return {scale, (zero_point != nullptr ? *static_cast<const uint8_t*>(zero_point) : 0) ^ flip, flip};
}

Attribute encodings_attribute(std::initializer_list<QuantParams> quant_params) {
  std::vector<float> numbers;
  for (const auto& [scale, zero_point, flip] : quant_params)
    numbers.insert(numbers.end(), {scale, static_cast<float>(zero_point), static_cast<float>(flip)});
  return {"encodings", std::move(numbers)};
}

QuantParams stored_encoding(const Attributes& attrs, size_t index) {
  const std::vector<float>& numbers = attrs.get_floats("encodings");
  return {numbers.at(3 * index), static_cast<int32_t>(numbers.at(3 * index + 1)),
          static_cast<uint8_t>(numbers.at(3 * index + 2))};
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

OutputStage::OutputStage(const BindRequest& request, size_t& bytes)
    : columns_(request.output_shape().back()),
      has_float_sums_(static_cast<ConvMethod>(request.node.attrs.get_int("method")) == ConvMethod::depthwise),
      data_type_(request.inputs[0]->dtype),
      input_count_(request.inputs.size()),
      scale_count_(request.has_input(kScale) ? element_count(request.input_shape(kScale)) : 0),
      epilogue_(request.node.attrs),
      offsets_(bytes, padded_bias_size(columns_)),
      scales_(bytes, padded_bias_size(columns_)),
      no_bias_(bytes, padded_bias_size(columns_)) {
  const DType dtype = request.outputs[0].dtype;
  const Int8Kernels& kernels = int8_kernels();
  result_bytes_ = static_cast<int64_t>(element_size(dtype));
  finish_ = is_8_bit(dtype) ? kernels.to_int8 : dtype == DType::int32 ? kernels.to_int32 : kernels.to_floats;
  if (is_8_bit(dtype)) result_ = stored_encoding(request.node.attrs, 0);
}

QuantParams OutputStage::data_quant_params(const Frame& frame) const {
  return quant_params_of(data_type_, 1, kZeroPoint < input_count_ ? frame.inputs[kZeroPoint] : nullptr);
}

void OutputStage::prepare(const Frame& frame, int32_t outliers) const {
  const int32_t* const bias = terms(frame, integer_bias);
  const int32_t* const sums = terms(frame, column_sum);
  int32_t* const offsets = offsets_.in(frame.scratch);
  const int64_t padded = padded_bias_size(columns_);
  for (int64_t i = 0; i < padded; ++i)
    offsets[i] = static_cast<int32_t>(bias[i] - int64_t{outliers} * sums[i]);
  float* const scales = scales_.in(frame.scratch);
  if (scale_count_ > 0) std::copy_n(frame.input(kScale), scale_count_, scales);
  map_kernels().fill(scale_count_ > 0 ? scales[0] : 1, scales + scale_count_, padded - scale_count_);
  if (frame.inputs[Epilogue::kBias] == nullptr) map_kernels().fill(0, no_bias_.in(frame.scratch), padded);
}

Sums OutputStage::block_of(const Frame& frame, Range pixels, Range columns) const {
  const int64_t position = pixels.first * columns_ + columns.first;
  const float* const bias = frame.input(Epilogue::kBias);
  return {.rows = pixels.count,
          .columns = columns.count,
          .are_floats = has_float_sums_,
          .offsets = offsets_.in(frame.scratch) + columns.first,
          .scales = scales_.in(frame.scratch) + columns.first,
          .bias = (bias != nullptr ? bias : no_bias_.in(frame.scratch)) + columns.first,
          .residual = Epilogue::optional_input(frame, Epilogue::kResidual, input_count_, position),
          .clamp = epilogue_.clamp,
          .quant_params = result_,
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
