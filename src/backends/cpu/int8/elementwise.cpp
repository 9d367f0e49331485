// Steps that take 8-bit tensors an element at a time.
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/steps.hpp"
#include "base/dtype.hpp"
#include "ops/quantised/linear.hpp"

namespace planish::cpu {
namespace {

constexpr double kCyclesPerElement = 0.4;
constexpr int64_t kLineBytes = 64;

/// Calls `body(frame, range)` over the elements of output 0, in whole cache lines.
template <class Body>
Call call_over_elements(const BindRequest& request, std::string_view kernel, Body body) {
  const int64_t count = element_count(request.output_shape());
  return call_over_ranges(request, kernel, ceil_div(count, kLineBytes), kLineBytes * kCyclesPerElement,
                          [=](const Frame& frame, Range lines) {
                            const int64_t first = lines.first * kLineBytes;
                            body(frame, Range{first, std::min(count, lines.end() * kLineBytes) - first});
                          });
}

/// QuantizeLinear and DequantizeLinear, with one scale and zero point.
Call bind_linear(const BindRequest& request) {
  const DType result = request.outputs[0].dtype;
  if (!is_plain_quantiser(request.facts(), result)) return {};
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
    parts = Parts(count, static_cast<int64_t>(threads), kLineBytes);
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

void infer_bytes(InferContext& ctx) {
  ctx.set_dtype(0, dtype_from_code(ctx.attrs().get_int("output_dtype")));
  ctx.set_shape(0, ctx.shape(0));
}

Call bind_lookup(const BindRequest& request) {
  Call call = call_over_elements(request, "int8 table", [](const Frame& frame, Range part) {
    const uint8_t* const table = frame.input<uint8_t>(1);
    const uint8_t* const x = frame.input<uint8_t>(0);
    std::transform(x + part.first, x + part.end(), frame.output<uint8_t>() + part.first,
                   [table](uint8_t value) { return table[value]; });
  });
  call.overwritable = {0};
  return call;
}

Call bind_add(const BindRequest& request) {
  const Attributes& attrs = request.node.attrs;
  require(request.input_shape(0) == request.input_shape(1), "cannot add {} to {}", request.input_shape(0),
          request.input_shape(1));
  const std::array quant_params{stored_encoding(attrs, 0), stored_encoding(attrs, 1),
                                stored_encoding(attrs, 2)};
  Call call = call_over_elements(
      request, "int8 add", [=, clamp = Epilogue(attrs).clamp](const Frame& frame, Range part) {
        int8_kernels().add(frame.input<uint8_t>(0) + part.first, frame.input<uint8_t>(1) + part.first,
                           part.count, quant_params, clamp, frame.output<uint8_t>() + part.first);
      });
  call.overwritable = {0, 1};
  return call;
}

}  // namespace

StepKinds byte_steps() {
  return {{"QuantizeLinear", bind_linear},
          {"DequantizeLinear", bind_linear},
          {"DynamicQuantizeLinear", bind_dynamic_quantise},
          {ops::kLookup, bind_lookup, infer_bytes},
          {ops::kByteAdd, bind_add, infer_bytes}};
}

}  // namespace planish::cpu
