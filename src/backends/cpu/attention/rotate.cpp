// Rotary position embedding.
#include "backends/cpu/attention/kernels/rotate.hpp"

#include "backends/cpu/attention/methods.hpp"

namespace planish::cpu {

Call bind_rotate(const BindRequest& request) {
  if (!is_all_float(request)) return {};
  Shape stack = request.output_shape();
  const int64_t size = stack.back(), angles = request.input_shape(1).back();
  stack.pop_back();
  const int64_t rows = element_count(stack), rows_each = stack.empty() ? 1 : stack.back();
  if (!stack.empty()) stack.pop_back();
  const Matrices x(request.input_shape(0), {}, stack), tables(request.input_shape(1), {}, stack);
  const bool per_feature = request.node.attrs.get_bool("per_feature");
  const Rotation rotation{size, per_feature ? angles / 2 : angles, per_feature ? angles / 2 : 0,
                          request.node.attrs.get_bool("interleaved")};
  const auto rotate = rotate_kernels().rotate;
  return call_over_ranges(
      request, "rotary", rows, static_cast<double>(size) / 2, [=](const Frame& frame, Range part) {
        for (int64_t row = part.first; row < part.end();) {
          const int64_t matrix = row / rows_each, from = x.offset(matrix), angle = tables.offset(matrix);
          for (int64_t i = row % rows_each; i < rows_each && row < part.end(); ++i, ++row) {
            const int64_t at = angle + i * tables.row_stride;
            rotate(rotation, frame.input(0) + from + i * x.row_stride, frame.input(1) + at,
                   frame.input(2) + at, frame.output() + row * size);
          }
        }
      });
}

}  // namespace planish::cpu
