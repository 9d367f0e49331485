#include "support/sample_layer.hpp"

#include <random>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/gemm/driver.hpp"
#include "base/convert.hpp"
#include "ops/evaluate.hpp"
#include "ops/quantised/block_matmul.hpp"
#include "ops/support/input_facts.hpp"

namespace planish::testing {
namespace {

constexpr int64_t kBlock = 32;

Tensor whole_numbers(const Shape& shape, int least, int most, DType dtype = DType::float32) {
  std::mt19937 random(static_cast<unsigned>(element_count(shape)));
  std::uniform_int_distribution<int> draw(least, most);
  Tensor numbers(DType::float32, shape);
  for (float& value : numbers.values<float>()) value = static_cast<float>(draw(random));
  return converted(numbers, dtype);
}

/// Each block of a row reaches 127, so that rounding it to int8 changes nothing.
Tensor sample_data(int64_t m, int64_t k) {
  Tensor data = whole_numbers({m, k}, -127, 127);
  for (int64_t i = 0; i < data.size(); ++i) {
    float& value = data.data<float>()[i];
    value = i % k % kBlock == 0 ? 127 : std::max(value, 0.0F);
  }
  return data;
}

/// The standard node from which lowering makes weights of this format, or else makes float32 ones.
ValueId multiply(Builder& builder, ValueId data, std::string_view format, int64_t n, int64_t k) {
  if (format == cpu::kBlockFormat.name) {
    const ValueId codes = builder.add_constant(whole_numbers({n, ceil_div(k, 2)}, 0, 255, DType::uint8));
    const ValueId scales = builder.add_constant(whole_numbers({n, ceil_div(k, kBlock)}, 1, 2));
    return builder.op(kBlockMatMul, {data, codes, scales},
                      {{"bits", 4}, {"block_size", kBlock}, {"K", k}, {"may_round", true}});
  }
  if (builder.dtype(data) == DType::uint8)
    return builder.op("MatMulInteger",
                      {data, builder.add_constant(whole_numbers({k, n}, -64, 63, DType::int8))});
  // Lowering does not pair whole numbers.
  Tensor weights = whole_numbers({k, n}, -8, 7);
  for (float& weight : weights.values<float>()) weight += 0.5F;
  return builder.op("MatMul", {data, builder.add_constant(weights)});
}

}  // namespace

SampleLayer::SampleLayer(const cpu::MicroKernel& kernel, int64_t m, int64_t n, int64_t k) {
  const cpu::WeightFormat& format = *kernel.format;
  const bool is_clipped = format.name == cpu::kClippedInt8Format.name;
  const bool is_int8 = is_clipped || format.name == cpu::kInt8Format.name;
  data_ = converted(sample_data(m, k), is_int8 ? DType::uint8 : DType::float32);
  Builder builder(source_);
  const ValueId data = builder.add_input(Fact::tensor(data_.dtype(), to_dims(data_.shape())));
  source_.outputs = {multiply(builder, data, format.name, n, k)};

  lowered_ = source_;
  cpu::backend().lower(lowered_, {.target = is_clipped ? "avx2"
                                            : is_int8  ? "avx512"
                                                       : cpu::backend().native_target()});
  const Node& node = lowered_.nodes.back();
  cpu::GemmParams params = cpu::ops::kGemm.params(node);
  params.skips_zeros = !kernel.name.ends_with("pairs");
  if (format.pack != nullptr) {
    Fact& weights = lowered_.fact(params.weights.values.id);
    cpu::WeightStore store(lowered_);
    weights = Fact::of(format.pack(store, weights.constant));
    params.weights.format = format.name;
  }
  require(params.weights.format == format.name, "no sample has the format {}", format.name);

  const Fact& result = lowered_.fact(node.output());
  call_ = cpu::bind_gemm({node, InputFacts(lowered_, node).inputs(), {&result, 1}, 1}, params, &kernel);
  for (const ValueId id : node.inputs)
    inputs_.push_back(id == lowered_.inputs[0] ? data_.raw() : lowered_.fact(id).constant.raw());
  result_ = Tensor(result.dtype, {m, n});
  scratch_ = Tensor(DType::uint8, {static_cast<int64_t>(call_.scratch_bytes)});
}

const Tensor& SampleLayer::run() {
  void* const output = result_.raw();
  call_.run({inputs_.data(), &output, static_cast<std::byte*>(scratch_.raw()), nullptr});
  return result_;
}

Tensor SampleLayer::expected() const {
  return Interpreter().run(source_, {Value(data_)}).front().tensor();
}

}  // namespace planish::testing
