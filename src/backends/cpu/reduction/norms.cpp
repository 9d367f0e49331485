// Layer, RMS, instance and group normalisation.
#include <cmath>

#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/simd/layout.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {
namespace {

/// For a kernel that turns each run of `length` values into as many.
template <class Kernel>
Call call_on_rows(const BindRequest& request, std::string_view name, int64_t length, Kernel kernel) {
  const int64_t rows = element_count(request.output_shape()) / length;
  Call call = call_over_ranges(
      request, name, rows, static_cast<double>(length), [=](const Frame& frame, Range range) {
        for (int64_t row = range.first; row < range.end(); ++row)
          kernel(frame, row, frame.input(0) + row * length, frame.output() + row * length);
      });
  call.overwritable = {0};
  return call;
}

bool has_more_outputs(const Node& node) {
  return node.output(1) != kNoValue || node.output(2) != kNoValue;
}

Call bind_layer_normalization(const BindRequest& request) {
  const Shape shape = request.output_shape();
  const size_t axis = normalise_axis(request.node.attrs.get_int("axis", -1), shape.size());
  const int64_t length = product(shape, axis, shape.size());
  const auto spans_row = [&](size_t i) {
    const Shape given = request.input_shape(i);
    const size_t outer = given.size() - std::min(given.size(), shape.size() - axis);
    return element_count(given) == length && product(given, 0, outer) == 1;
  };
  const bool has_bias = request.has_input(2);
  if (!is_all_float(request) || has_more_outputs(request.node) || !spans_row(1) ||
      (has_bias && !spans_row(2)))
    return {};
  const float epsilon = request.node.attrs.get_float("epsilon", 1e-5F);
  const bool centres = request.node.is("LayerNormalization");
  return call_on_rows(request, centres ? "layer norm" : "rms norm", length,
                      [=](const Frame& frame, int64_t /*row*/, const float* x, float* out) {
                        row_kernels().standardise(x, frame.input(1), has_bias ? frame.input(2) : nullptr,
                                                  epsilon, centres, out, length);
                      });
}

Call bind_group_normalization(const BindRequest& request) {
  if (!is_all_float(request)) return {};
  const Shape shape = request.output_shape();
  const int64_t groups =
      request.node.is("GroupNormalization") ? request.node.attrs.get_int("num_groups") : shape[1];
  const int64_t members = shape[1] / groups;
  const int64_t plane = product(shape, 2, shape.size());
  const float epsilon = request.node.attrs.get_float("epsilon", 1e-5F);
  const MapKernel affine = map_kernels().find("Affine"_fn);
  return call_on_rows(request, "group norm", members * plane,
                      [=](const Frame& frame, int64_t row, const float* x, float* out) {
                        row_kernels().standardise(x, nullptr, nullptr, epsilon, true, out, members * plane);
                        for (int64_t i = 0, channel = row % groups * members; i < members; ++i, ++channel) {
                          float* const values = out + i * plane;
                          affine({.alpha = frame.input(1)[channel], .beta = frame.input(2)[channel]}, values,
                                 values, values, values, plane);
                        }
                      });
}

}  // namespace

StepKinds norm_steps() {
  return {{"LayerNormalization", bind_layer_normalization},
          {"RMSNormalization", bind_layer_normalization},
          {"InstanceNormalization", bind_group_normalization},
          {"GroupNormalization", bind_group_normalization}};
}

}  // namespace planish::cpu
