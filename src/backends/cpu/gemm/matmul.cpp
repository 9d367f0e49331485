// MatMul of two tensors that arrive at run time.
#include "ops/math/matmul.hpp"
#include "backends/cpu/gemm/blocks.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/kernels/wide.hpp"
#include "backends/cpu/matrices.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

void infer_matmul(InferContext& ctx) {
  const auto [a, b] = ops::kMatMul.params(ctx.node());
  ctx.set_shape(0, matmul_shape(permuted(ctx.shape(a.values), a.permutation),
                                permuted(ctx.shape(b.values), b.permutation)));
}

/// `count` pairs of matrices.
struct MatMulOperands {
  MatMulOperands(const BindRequest& request, const MatMulParams& params) {
    Shape a_shape = request.input_shape(0);
    Shape b_shape = request.input_shape(1);
    Shape batch = request.output_shape();
    batch.resize(std::max({a_shape.size(), b_shape.size(), size_t{2}}) - 2);
    if (b_shape.size() == 1) b_shape.push_back(1);
    a = Matrices(a_shape, params.a.permutation, batch);
    b = Matrices(b_shape, params.b.permutation, batch);
    count = element_count(batch);
  }

  Matrices a, b;
  int64_t count;
};

/// Each task packs the columns that it needs.
struct MatMul : MatMulOperands {
  MatMul(const BindRequest& request, const MatMulOperands& operands) : MatMulOperands(operands) {
    const double cycles = machine::gemm_cycles(a.rows, b.columns, b.rows);
    const size_t threads = threads_for(static_cast<double>(count) * cycles, request.threads);
    const size_t threads_each = count >= 2 * static_cast<int64_t>(threads) ? 1 : threads_for(cycles, threads);
    blocks = GemmBlocks::for_caches(a.rows, b.columns, b.rows, threads_each, gemm_kernels().tile_columns);
    if (blocks.b_is_cached && threads_each == 1) blocks.rows = Parts::for_threads(a.rows, 1, cycles);
    // Packed columns should still be in cache when they are used.
    constexpr int64_t kMaxPacked = 1 << 16;
    if (!blocks.b_is_cached)
      blocks.columns =
          Parts(b.columns, std::max(blocks.columns.count(), ceil_div(b.rows * b.columns, kMaxPacked)),
                gemm_kernels().tile_columns);
    size_t bytes = 0;
    // A GEMM of depth 0 still needs a valid pointer.
    packed =
        ScratchArray<float>(bytes, std::max<int64_t>(b.rows, 1) * round_up(blocks.columns.longest(), kPanel));
    parallel_for = ParallelFor(request, threads, bytes);
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, count * blocks.count(), [&](int64_t task, std::byte* scratch) {
      const int64_t index = task / blocks.count();
      const Range rows = blocks.rows_of(task % blocks.count());
      const Range columns = blocks.columns_of(task % blocks.count());
      gemm_kernels().pack(frame.input(1) + b.offset(index) + columns.first * b.column_stride, b.rows,
                          columns.count, b.row_stride, b.column_stride, packed.in(scratch));
      Gemm gemm{.m = rows.count,
                .n = columns.count,
                .depth = b.rows,
                .a = frame.input(0) + a.offset(index) + rows.first * a.row_stride,
                .a_stride = a.row_stride,
                .b = packed.in(scratch),
                .c = frame.output() + (index * a.rows + rows.first) * b.columns + columns.first,
                .c_stride = b.columns,
                .b_is_cached = blocks.b_is_cached,
                .c_is_far = true};
      Epilogue().multiply(gemm);
    });
  }

  GemmBlocks blocks;
  ScratchArray<float> packed;
  ParallelFor parallel_for;
};

/// A matrix that meets one vector is read once, so packing it would double the time.
Call bind_matrix_vector(const BindRequest& request, const MatMulOperands& operands) {
  constexpr int64_t kOutputsAtOnce = 1024;
  const Matrices &a = operands.a, &b = operands.b;
  const bool is_column = b.columns == 1 && b.row_stride == 1;
  const bool sums_rows = !is_column && b.column_stride == 1;
  if (b.rows < kPanel || !(is_column || (a.rows == 1 && (sums_rows || b.row_stride == 1)))) return {};
  const int64_t length = a.rows * b.columns, depth = b.rows;
  const Parts parts(length,
                    std::max(ceil_div(length, kOutputsAtOnce),
                             ceil_div(static_cast<int64_t>(request.threads), operands.count)),
                    2 * kPanel);
  const double cycles = static_cast<double>(parts.longest() * depth) / 4;
  return call_over_ranges(
      request, "gemv", operands.count * parts.count(), cycles, [=](const Frame& frame, Range tasks) {
        const FlushDenormals flush;
        for (int64_t task = tasks.first; task < tasks.end(); ++task) {
          const int64_t index = task / parts.count();
          const Range part = parts[task % parts.count()];
          const float *left = frame.input(0) + a.offset(index), *right = frame.input(1) + b.offset(index);
          float* const out = frame.output() + index * length + part.first;
          if (sums_rows) {
            gemm_kernels().sum_rows(left, right + part.first, b.row_stride, depth, part.count, out);
          } else {
            const int64_t stride = is_column ? a.row_stride : b.column_stride;
            gemm_kernels().dot_rows(is_column ? right : left,
                                    (is_column ? left : right) + part.first * stride, stride, part.count,
                                    depth, out);
          }
        }
      });
}

/// In float64 or in integers. A task's rows of `a` stay in the second-level cache.
struct WideMatMul : MatMulOperands {
  WideMatMul(const BindRequest& request, const MatMulOperands& operands, WideGemmKernels::Multiply kernel)
      : MatMulOperands(operands),
        multiply(kernel),
        size(static_cast<int64_t>(element_size(request.outputs[0].dtype))) {
    constexpr int64_t kRowsAtOnce = 128, kColumnUnit = 48;
    const size_t threads = threads_for(
        2 * static_cast<double>(count) * machine::gemm_cycles(a.rows, b.columns, b.rows), request.threads);
    row_parts = Parts(a.rows, ceil_div(a.rows, kRowsAtOnce), 4);
    column_parts =
        Parts(b.columns, ceil_div(static_cast<int64_t>(threads), count * row_parts.count()), kColumnUnit);
    parallel_for = ParallelFor(request, threads, b.rows * kWideStripBytes);
  }

  void run(const Frame& frame) const {
    parallel_for.run(
        frame, count * row_parts.count() * column_parts.count(), [&](int64_t task, std::byte* scratch) {
          const int64_t band = task / column_parts.count(), index = band / row_parts.count();
          const Range rows = row_parts[band % row_parts.count()],
                      columns = column_parts[task % column_parts.count()];
          multiply(
              {rows.count, columns.count, b.rows,
               frame.input<std::byte>(0) + (a.offset(index) + rows.first * a.row_stride) * size, a.row_stride,
               frame.input<std::byte>(1) + (b.offset(index) + columns.first) * size, b.row_stride,
               frame.output<std::byte>() + ((index * a.rows + rows.first) * b.columns + columns.first) * size,
               b.columns, scratch});
        });
  }

  WideGemmKernels::Multiply multiply;
  int64_t size;
  Parts row_parts, column_parts;
  ParallelFor parallel_for;
};

Call bind_matmul(const BindRequest& request) {
  const MatMulOperands operands(request, ops::kMatMul.match(&request.node).value_or(MatMulParams()));
  Call call;
  if (is_all_float(request)) {
    call = bind_matrix_vector(request, operands);
    if (!call.run) call = call_of(MatMul(request, operands), "pack+gemm");
  } else if (const auto kernel = wide_gemm_kernels().of(request.outputs[0].dtype)) {
    call = call_of(WideMatMul(request, operands, kernel), "wide gemm");
  }
  call.flops =
      2.0 * static_cast<double>(element_count(request.output_shape())) * static_cast<double>(operands.b.rows);
  return call;
}

}  // namespace

StepKinds matmul_steps() {
  return {{ops::kMatMul, bind_matmul, infer_matmul}, {"MatMul", bind_matmul}};
}

}  // namespace planish::cpu
