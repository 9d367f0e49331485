// Softmax, normalisation and reduction.
#include <cmath>

#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/simd/layout.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "base/convert.hpp"
#include "ops/math/reduction.hpp"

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

Call bind_softmax(const BindRequest& request) {
  const Shape shape = request.output_shape();
  const size_t axis = normalise_axis(request.node.attrs.get_int("axis", -1), shape.size());
  if (!is_all_float(request) || product(shape, axis + 1, shape.size()) != 1) return {};
  const int64_t length = shape[axis];
  return call_on_rows(request, "softmax", length,
                      [=](const Frame& /*frame*/, int64_t /*row*/, const float* x, float* out) {
                        const RowKernels& kernels = row_kernels();
                        kernels.scale(out, 1 / kernels.exponentiate(x, 1, nullptr, out, length), out, length);
                      });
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

void max_of_rows(const float* rows, int64_t stride, int64_t count, int64_t length, float* out) {
  static const MapKernel larger = map_kernels().find("Max"_fn);
  std::copy_n(rows, length, out);
  for (int64_t row = 1; row < count; ++row) larger({}, out, rows + row * stride, out, out, length);
}

/// Neighbouring axes of a tensor that is seen as [outer, length, inner].
Call reduce(const BindRequest& request, IntSpan axes, bool is_max, bool is_mean) {
  const Shape shape = request.input_shape(0);
  if (request.outputs[0].dtype != DType::float32 || axes.empty() ||
      axes.back() - axes.front() + 1 != std::ssize(axes))
    return {};
  const auto first = static_cast<size_t>(axes.front());
  const int64_t length = product(shape, first, first + axes.size());
  const int64_t inner = product(shape, first + axes.size(), shape.size());
  if (length == 0) return {};
  const float factor = is_mean ? 1 / static_cast<float>(length) : 1;
  if (inner == 1) {
    return call_over_ranges(request, "reduce", product(shape, 0, first), static_cast<double>(length) / 4,
                            [=](const Frame& frame, Range rows) {
                              const auto kernel = is_max ? row_kernels().max : row_kernels().sum;
                              for (int64_t row = rows.first; row < rows.end(); ++row)
                                frame.output()[row] = kernel(frame.input(0) + row * length, length) * factor;
                            });
  }
  const Parts columns(inner, static_cast<int64_t>(request.threads), 2 * kPanel);
  return call_over_ranges(request, "reduce", product(shape, 0, first) * columns.count(),
                          static_cast<double>(length * columns.longest()) / 4,
                          [=](const Frame& frame, Range tasks) {
                            for (int64_t task = tasks.first; task < tasks.end(); ++task) {
                              const int64_t outer = task / columns.count();
                              const Range part = columns[task % columns.count()];
                              float* const out = frame.output() + outer * inner + part.first;
                              const float* const rows = frame.input(0) + outer * length * inner + part.first;
                              if (is_max) {
                                max_of_rows(rows, inner, length, part.count, out);
                              } else {
                                gemm_kernels().sum_rows(nullptr, rows, inner, length, part.count, out);
                                row_kernels().scale(out, factor, out, part.count);
                              }
                            }
                          });
}

Call bind_reduction(const BindRequest& request) {
  if (request.has_input(1) && !request.inputs[1]->constant) return {};
  const Ints listed = request.has_input(1) ? to_ints(request.inputs[1]->constant) : Ints();
  return reduce(request, reduced_axes(request.node.attrs, listed, request.input_shape(0).size()),
                request.node.is("ReduceMax"), request.node.is("ReduceMean"));
}

Call bind_global_pool(const BindRequest& request) {
  Ints axes;
  for (int64_t axis = 2; axis < std::ssize(request.input_shape(0)); ++axis) axes.push_back(axis);
  const bool is_max = request.node.is("GlobalMaxPool");
  return reduce(request, axes, is_max, !is_max);
}

}  // namespace

StepKinds row_steps() {
  return {{"Softmax", bind_softmax},
          {"LayerNormalization", bind_layer_normalization},
          {"RMSNormalization", bind_layer_normalization},
          {"InstanceNormalization", bind_group_normalization},
          {"GroupNormalization", bind_group_normalization},
          {"ReduceSum", bind_reduction},
          {"ReduceMean", bind_reduction},
          {"ReduceMax", bind_reduction},
          {"GlobalAveragePool", bind_global_pool},
          {"GlobalMaxPool", bind_global_pool}};
}

}  // namespace planish::cpu
