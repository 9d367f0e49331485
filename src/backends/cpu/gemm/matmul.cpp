// MatMul of two tensors that arrive at run time.
#include "ops/math/matmul.hpp"
#include "backends/cpu/gemm/blocks.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/matrices.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

void infer_matmul(InferContext& ctx) {
  const auto [a, b] = ops::kMatMul.params(ctx.node());
  ctx.set_shape(0, matmul_shape(permuted(ctx.shape(a.values), a.permutation),
                                permuted(ctx.shape(b.values), b.permutation)));
}

/// Each task packs the columns that it needs.
struct MatMul {
  MatMul(const BindRequest& request, const MatMulParams& params) {
    Shape a_shape = request.input_shape(0);
    Shape b_shape = request.input_shape(1);
    Shape batch = request.output_shape();
    batch.resize(std::max({a_shape.size(), b_shape.size(), size_t{2}}) - 2);
    if (b_shape.size() == 1) b_shape.push_back(1);
    a = Matrices(a_shape, params.a.permutation, batch);
    b = Matrices(b_shape, params.b.permutation, batch);
    count = element_count(batch);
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

  Matrices a, b;
  int64_t count;
  GemmBlocks blocks;
  ScratchArray<float> packed;
  ParallelFor parallel_for;
};

Call bind_matmul(const BindRequest& request) {
  if (!is_all_float(request)) return {};
  const MatMul product(request, ops::kMatMul.match(&request.node).value_or(MatMulParams()));
  return call_of(
      product, "pack+gemm",
      2.0 * static_cast<double>(element_count(request.output_shape())) * static_cast<double>(product.b.rows));
}

}  // namespace

StepKinds matmul_steps() {
  return {{ops::kMatMul, bind_matmul, infer_matmul}, {"MatMul", bind_matmul}};
}

}  // namespace planish::cpu
