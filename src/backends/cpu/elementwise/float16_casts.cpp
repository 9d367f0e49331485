// Casts between float32 and the 16-bit floats, at the edges of a float16 or bfloat16 model.
#include "backends/cpu/elementwise/map.hpp"
#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {

Call bind_float16_cast(const BindRequest& request) {
  constexpr double kCyclesEach = 0.25;
  const DType from = request.inputs[0]->dtype;
  const DType to = request.outputs[0].dtype;
  const Float16Format* const format = float16_format(from == DType::float32 ? to : from);
  if (format == nullptr || (from != DType::float32 && to != DType::float32)) return {};
  return call_over_ranges(
      request, "cast", element_count(request.output_shape()), kCyclesEach,
      [=](const Frame& frame, Range part) {
        if (to == DType::float32) {
          format->widen(frame.input<uint16_t>(0) + part.first, frame.output() + part.first, part.count);
        } else {
          format->narrow(frame.input(0) + part.first, frame.output<uint16_t>() + part.first, part.count);
        }
      });
}

}  // namespace planish::cpu
