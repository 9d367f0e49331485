// Steps that take 8-bit tensors an element at a time.
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/steps.hpp"
#include "base/dtype.hpp"
#include "ops/quantised/linear.hpp"

namespace planish::cpu {
namespace {

constexpr double kCyclesPerElement = 0.4;
constexpr int64_t kCacheLineBytes = 64;

/// Calls `body(frame, range)` over the elements of output 0, in whole cache lines.
template <class Body>
Call call_over_elements(const BindRequest& request, std::string_view kernel, Body body) {
  const int64_t count = element_count(request.output_shape());
  return call_over_ranges(request, kernel, ceil_div(count, kCacheLineBytes),
                          kCacheLineBytes * kCyclesPerElement, [=](const Frame& frame, Range lines) {
                            const int64_t first = lines.first * kCacheLineBytes;
                            body(frame, Range{first, std::min(count, lines.end() * kCacheLineBytes) - first});
                          });
}

/// With a scale along an axis, or for each block of the last. Each scale then serves runs of neighbouring
/// elements.
Call bind_linear_by_runs(const BindRequest& request) {
  const bool quantises = request.node.is("QuantizeLinear"), has_zero_point = request.has_input(2);
  const DType from = request.inputs[0]->dtype, to = request.outputs[0].dtype, bytes = quantises ? to : from;
  const Attributes& attrs = request.node.attrs;
  const Shape shape = request.input_shape(0);
  const int64_t scales = element_count(request.input_shape(1)), block = attrs.get_int("block_size", 0);
  if (!is_8_bit(bytes) || (quantises ? from : to) != DType::float32 ||
      request.inputs[1]->dtype != DType::float32 || attrs.get_int("precision", 0) != 0 || scales == 1 ||
      (has_zero_point && element_count(request.input_shape(2)) != scales))
    return {};
  const size_t axis = normalise_axis(attrs.get_int("axis", 1), shape.size());
  const int64_t inner = product(shape, axis + 1, shape.size()), run = block > 0 ? block : inner;
  if (block > 0 && (inner > 1 || shape[axis] % block != 0)) return {};
  return call_over_ranges(request, quantises ? "quantise" : "dequantise", element_count(shape) / run,
                          static_cast<double>(run) * kCyclesPerElement, [=](const Frame& frame, Range runs) {
                            for (int64_t i = runs.first, index = i % scales; i < runs.end();
                                 ++i, index = index + 1 < scales ? index + 1 : 0) {
                              const QuantParams quant_params =
                                  quant_params_of(bytes, frame.input(1)[index],
                                                  has_zero_point ? frame.input<uint8_t>(2) + index : nullptr);
                              quantises ? int8_kernels().quantise(frame.input(0) + i * run, run, quant_params,
                                                                  frame.output<uint8_t>() + i * run)
                                        : int8_kernels().dequantise(frame.input<uint8_t>(0) + i * run, run,
                                                                    quant_params, frame.output() + i * run);
                            }
                          });
}

/// QuantizeLinear and DequantizeLinear, with one scale and zero point.
Call bind_linear(const BindRequest& request) {
  const DType result = request.outputs[0].dtype;
  if (!is_plain_quantiser(request.facts(), result)) return bind_linear_by_runs(request);
  const bool quantises = request.node.is("QuantizeLinear");
  const DType bytes = quantises ? result : request.inputs[0]->dtype;
  const bool has_zero_point = request.has_input(2);
  return call_over_elements(
      request, quantises ? "quantise" : "dequantise", [=](const Frame& frame, Range part) {
        const QuantParams quant_params =
            quant_params_of(bytes, *frame.input(1), has_zero_point ? frame.inputs[2] : nullptr);
        if (quantises) {
          int8_kernels().quantise(frame.input(0) + part.first, part.count, quant_params,
                                  frame.output<uint8_t>() + part.first);
        } else {
          int8_kernels().dequantise(frame.input<uint8_t>(0) + part.first, part.count, quant_params,
                                    frame.output() + part.first);
        }
      });
}

struct DynamicQuantise {
  explicit DynamicQuantise(const BindRequest& request) {
    const int64_t count = element_count(request.input_shape(0));
    const size_t threads = threads_for(static_cast<double>(count) * kCyclesPerElement, request.threads);
    parts = Parts(count, static_cast<int64_t>(threads), kCacheLineBytes);
    size_t bytes = 0;
    ranges = ScratchArray<Clamp>(bytes, parts.count());
    parallel_for = ParallelFor(request, threads, 0, bytes);
  }

  void run(const Frame& frame) const {
    const std::span found(ranges.in(frame.scratch), static_cast<size_t>(parts.count()));
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* /*scratch*/) {
      found[part] = int8_kernels().range(frame.input(0) + parts[part].first, parts[part].count);
    });
    const auto [scale, zero_point] = spanning_parameters(std::ranges::min(found, {}, &Clamp::low).low,
                                                         std::ranges::max(found, {}, &Clamp::high).high);
    if (frame.outputs[1] != nullptr) *frame.output(1) = scale;
    if (frame.outputs[2] != nullptr) *frame.output<uint8_t>(2) = zero_point;
    const QuantParams quant_params{scale, zero_point};
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* /*scratch*/) {
      const auto [first, count] = parts[part];
      int8_kernels().quantise(frame.input(0) + first, count, quant_params, frame.output<uint8_t>() + first);
    });
  }

  Parts parts;
  ScratchArray<Clamp> ranges;
  ParallelFor parallel_for;
};

Call bind_dynamic_quantise(const BindRequest& request) {
  if (request.inputs[0]->dtype != DType::float32 || request.node.output() == kNoValue) return {};
  return call_of(DynamicQuantise(request), "dynamic quantise");
}

void infer_lookup(InferContext& ctx) {
  const auto [data, table] = ops::kLookup.params(ctx.node());
  ctx.set_dtype(0, ctx.dtype(table.index));
  ctx.set_shape(0, ctx.shape(data));
}

Call bind_lookup(const BindRequest& request) {
  const LookupParams params = ops::kLookup.params(request.node);
  Call call = call_over_elements(request, "int8 table", [=](const Frame& frame, Range part) {
    int8_kernels().look_up(frame.input<uint8_t>(params.data, part.first), part.count,
                           frame.input<uint8_t>(params.table), frame.output<uint8_t>() + part.first);
  });
  call.overwritable = {params.data.index};
  return call;
}

void infer_int8_binary(InferContext& ctx) {
  const Int8BinaryParams params = ops::kInt8Binary.params(ctx.node());
  ctx.set_dtype(0, params.result_type);
  const Dims &a = ctx.shape(params.a), &b = ctx.shape(params.b);
  require(may_match(a, b), "cannot combine {} with {}", a, b);
  ctx.set_shape(0, a);
}

Call bind_int8_binary(const BindRequest& request) {
  const Int8BinaryParams params = ops::kInt8Binary.params(request.node);
  const Int8Kernels::Binary kernel = params.multiplies ? int8_kernels().multiply : int8_kernels().add;
  const std::string_view name = params.multiplies ? "int8 multiply" : "int8 add";
  Call call = call_over_elements(request, name, [=](const Frame& frame, Range part) {
    kernel(frame.input<uint8_t>(params.a, part.first), frame.input<uint8_t>(params.b, part.first), part.count,
           params.quant_params, params.clamp, frame.output<uint8_t>() + part.first);
  });
  call.overwritable = {params.a.index, params.b.index};
  return call;
}

}  // namespace

StepKinds int8_elementwise_steps() {
  return {{"QuantizeLinear", bind_linear},
          {"DequantizeLinear", bind_linear},
          {"DynamicQuantizeLinear", bind_dynamic_quantise},
          {ops::kLookup, bind_lookup, infer_lookup},
          {ops::kInt8Binary, bind_int8_binary, infer_int8_binary}};
}

}  // namespace planish::cpu
