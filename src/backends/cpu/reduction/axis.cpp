// Operators that work along one axis, or along several neighbouring ones: reductions, searches, scans and
// Softmax.
#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "backends/cpu/movement/kernels/transpose.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/math/reduction.hpp"

namespace planish::cpu {
namespace {

/// Input 0 seen as [outer, length, inner], where `length` is the product of the axes that are worked on.
struct AxisShape {
  AxisShape(const Shape& shape, size_t first, size_t last)
      : outer(product(shape, 0, first)),
        length(product(shape, first, last)),
        inner(product(shape, last, shape.size())) {}
  AxisShape(const BindRequest& request, int64_t axis)
      : AxisShape(request.input_shape(0), normalise_axis(axis, request.input_shape(0).size()),
                  normalise_axis(axis, request.input_shape(0).size()) + 1) {}

  int64_t outer, length, inner;
};

/// The lines of one task, and where they start: in elements of the input, and in lines.
struct Batch {
  Lines lines;
  int64_t start, first_line;
};

/// A call of `body(frame, batch)` over all lines. A line's result does not depend on the batch that it falls
/// in.
template <class Body>
Call call_over_lines(const BindRequest& request, std::string_view kernel, const AxisShape& shape,
                     double cycles_each, Body body, int64_t max_lines = kMaxColumns) {
  if (shape.length == 0) return {};
  const double line_cycles = static_cast<double>(shape.length) * cycles_each;
  if (shape.inner == 1) {
    return call_over_ranges(request, kernel, shape.outer, line_cycles, [=](const Frame& frame, Range rows) {
      for (int64_t first = rows.first; first < rows.end(); first += max_lines)
        body(frame,
             Batch{{std::min(max_lines, rows.end() - first), shape.length}, first * shape.length, first});
    });
  }
  const int64_t for_threads = ceil_div(static_cast<int64_t>(request.threads), shape.outer);
  const Parts parts(shape.inner, std::max(ceil_div(shape.inner, max_lines), for_threads), 2 * kPanel);
  return call_over_ranges(request, kernel, shape.outer * parts.count(),
                          line_cycles * static_cast<double>(parts.longest()),
                          [=](const Frame& frame, Range tasks) {
                            for (int64_t task = tasks.first; task < tasks.end(); ++task) {
                              const int64_t outer = task / parts.count();
                              const Range columns = parts[task % parts.count()];
                              body(frame, Batch{{columns.count, shape.length, shape.inner},
                                                outer * shape.length * shape.inner + columns.first,
                                                outer * shape.inner + columns.first});
                            }
                          });
}

int64_t element_bytes(const BindRequest& request) {
  return static_cast<int64_t>(element_size(request.inputs[0]->dtype));
}

// Dense lines that are shorter than this waste most of each vector, unless they are transposed first.
constexpr int64_t kShortLine = 24;
constexpr int64_t kShortLinesAtOnce = 128;

bool has_short_lines(const AxisShape& shape) {
  return shape.inner == 1 && shape.length < kShortLine && shape.outer >= kShortLinesAtOnce;
}

/// Short lines of elements of any size, as columns.
struct ShortLines {
  ShortLines(const void* x, const Lines& dense, int64_t size)
      : lines{dense.count, dense.length, kShortLinesAtOnce} {
    transpose_kernels().of(size)(x, dense.length, dense.count, dense.length, columns.data(),
                                 kShortLinesAtOnce);
  }

  Lines lines;
  alignas(kAlignment) std::array<std::byte, kShortLine * kShortLinesAtOnce * sizeof(double)> columns;
};

/// A call of `body(frame, x, lines, first_line)`, for an operator that gives one result for each line.
template <class Body>
Call call_over_folds(const BindRequest& request, std::string_view kernel, const AxisShape& shape, Body body) {
  const bool is_short = has_short_lines(shape);
  const auto each = [=, size = element_bytes(request)](const Frame& frame, const Batch& batch) {
    const std::byte* const x = frame.input<std::byte>(0) + batch.start * size;
    if (!is_short) return body(frame, x, batch.lines, batch.first_line);
    const ShortLines turned(x, batch.lines, size);
    body(frame, turned.columns.data(), turned.lines, batch.first_line);
  };
  return call_over_lines(request, kernel, shape, 0.5, each, is_short ? kShortLinesAtOnce : kMaxColumns);
}

void short_exponentials(Exponentials kind, const float* x, const Lines& lines, float* out) {
  ShortLines turned(x, lines, kFloatBytes);
  auto* const columns = reinterpret_cast<float*>(turned.columns.data());
  const bool reduces = kind == Exponentials::log_sum_exp;
  row_kernels().column_exponentials(kind, columns, turned.lines, reduces ? out : columns);
  if (!reduces)
    transpose_kernels().of(kFloatBytes)(columns, kShortLinesAtOnce, lines.length, lines.count, out,
                                        lines.length);
}

Call bind_exponentials(const BindRequest& request, const AxisShape& shape, Exponentials kind) {
  if (request.outputs[0].dtype != DType::float32) return {};
  const bool reduces = kind == Exponentials::log_sum_exp;
  const bool is_short = has_short_lines(shape);
  const auto body = [=](const Frame& frame, const Batch& batch) {
    const Lines& lines = batch.lines;
    const float* const x = frame.input(0) + batch.start;
    float* const out = frame.output() + (reduces ? batch.first_line : batch.start);
    if (is_short) return short_exponentials(kind, x, lines, out);
    (lines.stride > 1 ? row_kernels().column_exponentials : row_kernels().dense_exponentials)(kind, x, lines,
                                                                                              out);
  };
  Call call = call_over_lines(request, reduces ? "reduce" : "softmax", shape, 1, body,
                              is_short ? kShortLinesAtOnce : kMaxColumns);
  if (!reduces) call.overwritable = {0};
  return call;
}

template <Exponentials kKind>
Call bind_softmax(const BindRequest& request) {
  return bind_exponentials(request, {request, request.node.attrs.get_int("axis", -1)}, kKind);
}

/// Nothing unless the reduced axes are known and are neighbours, but for axes of size 1.
std::optional<AxisShape> reduced_shape_of(const BindRequest& request) {
  const Shape shape = request.input_shape(0);
  if (request.node.op.starts_with("Global")) return AxisShape(shape, 2, shape.size());
  if (request.has_input(1) && !request.inputs[1]->constant) return std::nullopt;
  Ints axes = reduced_axes(
      request.node.attrs, request.has_input(1) ? to_ints(request.inputs[1]->constant) : Ints(), shape.size());
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  if (axes.empty()) return AxisShape(shape, shape.size(), shape.size());
  for (int64_t axis = axes.front(); axis < axes.back(); ++axis) {
    if (shape[axis] != 1 && !std::ranges::binary_search(axes, axis)) return std::nullopt;
  }
  return AxisShape(shape, axes.front(), axes.back() + 1);
}

/// Sums of many floats are common enough to be made in float32, with subtotals, which is twice as quick.
Call bind_float_sum(const BindRequest& request, const AxisShape& shape, float factor) {
  // Long runs of each row suit the prefetcher.
  constexpr int64_t kMaxLines = 8192;
  const auto body = [=](const Frame& frame, const Batch& batch) {
    const Lines& lines = batch.lines;
    const float* const x = frame.input(0) + batch.start;
    float* const out = frame.output() + batch.first_line;
    if (lines.stride > 1) gemm_kernels().sum_rows(nullptr, x, lines.stride, lines.length, lines.count, out);
    for (int64_t i = 0; lines.stride == 1 && i < lines.count; ++i)
      out[i] = row_kernels().sum(x + i * lines.length, lines.length);
    row_kernels().scale(out, factor, out, lines.count);
  };
  return call_over_lines(request, "reduce", shape, 0.25, body, kMaxLines);
}

template <Reduction kReduction>
Call bind_reduction(const BindRequest& request) {
  const DType dtype = request.inputs[0]->dtype;
  const std::optional<AxisShape> shape = reduced_shape_of(request);
  const auto reduce = axis_kernels().of(dtype).reduce;
  const bool is_extreme = kReduction == Reduction::max || kReduction == Reduction::min;
  const bool needs_floats = kReduction == Reduction::l2 || kReduction == Reduction::log_sum;
  if (!shape || reduce == nullptr || (element_bytes(request) == 1 && !is_extreme) ||
      (needs_floats && !is_float(dtype)))
    return {};
  const bool is_sum = kReduction == Reduction::sum || kReduction == Reduction::mean;
  if (is_sum && dtype == DType::float32 && (shape->inner > 1 || shape->length >= kShortLine))
    return bind_float_sum(request, *shape,
                          kReduction == Reduction::mean ? 1 / static_cast<float>(shape->length) : 1);
  return call_over_folds(request, "reduce", *shape,
                         [=, size = element_bytes(request)](const Frame& frame, const void* x,
                                                            const Lines& lines, int64_t first_line) {
                           reduce(kReduction, x, lines, frame.output<std::byte>() + first_line * size);
                         });
}

Call bind_log_sum_exp(const BindRequest& request) {
  const std::optional<AxisShape> shape = reduced_shape_of(request);
  return shape ? bind_exponentials(request, *shape, Exponentials::log_sum_exp) : Call();
}

Call bind_search(const BindRequest& request) {
  const auto search = axis_kernels().of(request.inputs[0]->dtype).search;
  if (search == nullptr) return {};
  const Attributes& attrs = request.node.attrs;
  const bool is_max = request.node.is("ArgMax"), takes_last = attrs.get_bool("select_last_index");
  return call_over_folds(request, "search", {request, attrs.get_int("axis", 0)},
                         [=](const Frame& frame, const void* x, const Lines& lines, int64_t first_line) {
                           search(is_max, takes_last, x, lines, frame.output<int64_t>() + first_line);
                         });
}

Call bind_scan(const BindRequest& request) {
  const auto accumulate = axis_kernels().of(request.inputs[0]->dtype).accumulate;
  if (accumulate == nullptr || !request.inputs[1]->constant) return {};
  const ScanOptions options{request.node.attrs.get_bool("exclusive"), request.node.attrs.get_bool("reverse")};
  const bool multiplies = request.node.is("CumProd");
  return call_over_lines(request, "scan", {request, to_int(request.inputs[1]->constant)}, 2,
                         [=, size = element_bytes(request)](const Frame& frame, const Batch& batch) {
                           accumulate(multiplies, options, frame.input<std::byte>(0) + batch.start * size,
                                      batch.lines, frame.output<std::byte>() + batch.start * size);
                         });
}

Call bind_lp_normalization(const BindRequest& request) {
  const auto normalise = axis_kernels().of(request.inputs[0]->dtype).normalise;
  if (normalise == nullptr) return {};
  const Reduction norm = request.node.attrs.get_int("p", 2) == 2 ? Reduction::l2 : Reduction::l1;
  const AxisShape shape(request, request.node.attrs.get_int("axis", -1));
  // Each line is read twice, so a batch should stay in the first-level cache.
  const int64_t max_lines = std::clamp<int64_t>(4096 / std::max<int64_t>(shape.length, 1), 1, kMaxColumns);
  const auto body = [=](const Frame& frame, const Batch& batch) {
    normalise(norm, frame.input(0) + batch.start, batch.lines, frame.output() + batch.start);
  };
  return call_over_lines(request, "lp norm", shape, 1, body, max_lines);
}

}  // namespace

StepKinds axis_steps() {
  return {{"Softmax", bind_softmax<Exponentials::softmax>},
          {"LogSoftmax", bind_softmax<Exponentials::log_softmax>},
          {"ReduceLogSumExp", bind_log_sum_exp},
          {"ReduceSum", bind_reduction<Reduction::sum>},
          {"ReduceMean", bind_reduction<Reduction::mean>},
          {"ReduceSumSquare", bind_reduction<Reduction::sum_square>},
          {"ReduceL1", bind_reduction<Reduction::l1>},
          {"ReduceL2", bind_reduction<Reduction::l2>},
          {"ReduceLogSum", bind_reduction<Reduction::log_sum>},
          {"ReduceProd", bind_reduction<Reduction::prod>},
          {"ReduceMax", bind_reduction<Reduction::max>},
          {"ReduceMin", bind_reduction<Reduction::min>},
          {"GlobalAveragePool", bind_reduction<Reduction::mean>},
          {"GlobalMaxPool", bind_reduction<Reduction::max>},
          {"ArgMax", bind_search},
          {"ArgMin", bind_search},
          {"CumSum", bind_scan},
          {"CumProd", bind_scan},
          {"LpNormalization", bind_lp_normalization}};
}

}  // namespace planish::cpu
