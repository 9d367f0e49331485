// Matrix products: with packed weights, and of two tensors that arrive at run time.
#include "ops/math/matmul.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/weights.hpp"
#include "backends/cpu/matrices.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

void infer_dense(InferContext& ctx) {
  Dims shape = ctx.shape(0);
  require(!shape.empty(), "cannot multiply a scalar");
  // Packed weights are [panels, k, kPanel], unless they are paired.
  unify(shape.back(), ctx.attrs().get_int("K", ctx.shape(1, 3)[1].value()),
        "the channels of the data and of the weights");
  if (ctx.has_input(kDenseGates))
    unify(product(ctx.shape(kDenseGates)), shape.front() * shape.back(), "the gates and the channels");
  shape.back() = ctx.attrs().get_int("columns");
  Epilogue::set_shape(ctx, std::move(shape));
}

struct Dense {
  /// Scaling the weights must be several times less work than scaling an image, since each block does it
  /// anew.
  static constexpr int64_t kMinRowsPerGatedColumn = 8;

  explicit Dense(const BindRequest& request)
      : n(request.node.attrs.get_int("columns")),
        k(request.input_shape(0).back()),
        m(element_count(request.input_shape(0)) / k),
        input_count(request.inputs.size()),
        epilogue(request.node.attrs),
        blocks(m, n, k, request.threads, skips_zeros(request)),
        rows_per_gate(request.has_input(kDenseGates) ? m / request.input_shape(0).front() : 0),
        gates_weights(rows_per_gate >= kMinRowsPerGatedColumn * n &&
                      request.inputs[1]->dtype == DType::float32 && !skips_zeros(request)) {
    if (rows_per_gate > 0 && blocks.threads == 1) blocks.columns = Parts(n, 1);
    size_t bytes = 0;
    const int64_t gated_lines =
        gates_weights ? round_up(blocks.columns.longest(), kPanel) : blocks.rows.longest();
    gated = ScratchArray<float>(bytes, rows_per_gate > 0 ? gated_lines * k : 0);
    weights = Weights(request, bytes, m, blocks.rows.longest());
    parallel_for = ParallelFor(request, blocks.threads, bytes);
  }

  Gemm block_of(const Frame& frame, Range rows, Range columns) const {
    const int64_t position = rows.first * n + columns.first;
    return {.m = rows.count,
            .n = columns.count,
            .depth = k,
            .a = frame.input(0) + rows.first * k,
            .a_stride = k,
            .bias = Epilogue::optional_input(frame, Epilogue::kBias, input_count, columns.first),
            .c = frame.output() + position,
            .c_stride = n,
            .residual = Epilogue::optional_input(frame, Epilogue::kResidual, input_count, position),
            .b_is_cached = blocks.b_is_cached,
            .c_is_far = true};
  }

  /// Calls `visit(rows, gates)` for each image that these rows reach.
  template <class Visit>
  void for_each_image(const Frame& frame, Range rows, Visit visit) const {
    for (int64_t first = rows.first; first < rows.end();) {
      const int64_t image = first / rows_per_gate;
      const int64_t end = std::min(rows.end(), (image + 1) * rows_per_gate);
      visit(Range{first, end - first}, frame.input(kDenseGates) + image * k);
      first = end;
    }
  }

  void multiply_by_gated_weights(const Frame& frame, Range rows, Range columns, float* scaled) const {
    for_each_image(frame, rows, [&](Range part, const float* gates) {
      for (int64_t i = 0; i < columns.count; i += kPanel)
        row_kernels().scale_panel(frame.input(1) + (columns.first + i) * k, gates, scaled + i * k, k);
      Gemm gemm = block_of(frame, part, columns);
      gemm.b = scaled;
      epilogue.multiply(gemm);
    });
  }

  const float* gated_rows(const Frame& frame, Range rows, float* scaled) const {
    for_each_image(frame, rows, [&](Range part, const float* gates) {
      row_kernels().scale_columns(frame.input(0) + part.first * k, gates,
                                  scaled + (part.first - rows.first) * k, part.count, k);
    });
    return scaled;
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, blocks.count(), [&](int64_t block, std::byte* scratch) {
      const Range rows = blocks.rows_of(block);
      const Range columns = blocks.columns_of(block);
      if (gates_weights) return multiply_by_gated_weights(frame, rows, columns, gated.in(scratch));
      Gemm gemm = block_of(frame, rows, columns);
      if (rows_per_gate > 0) gemm.a = gated_rows(frame, rows, gated.in(scratch));
      epilogue.multiply(gemm, [&] {
        weights.multiply(gemm, frame, columns.first, columns.end() < n ? columns.end() : 0, scratch);
      });
    });
  }

  int64_t n, k, m;
  size_t input_count;
  Epilogue epilogue;
  GemmBlocks blocks;
  int64_t rows_per_gate;
  bool gates_weights;
  ScratchArray<float> gated;
  Weights weights;
  ParallelFor parallel_for;
};

Call bind_dense(const BindRequest& request) {
  const Dense dense(request);
  const double flops = 2.0 * static_cast<double>(dense.m) * static_cast<double>(dense.n * dense.k);
  return Epilogue::in_place(call_of(dense, dense.weights.describe(dense.m == 1 ? "gemv" : "gemm"), flops),
                            request);
}

void infer_matmul(InferContext& ctx) {
  ctx.set_shape(0, matmul_shape(permuted(ctx.shape(0), ctx.attrs().get_ints("perm0")),
                                permuted(ctx.shape(1), ctx.attrs().get_ints("perm1"))));
}

/// Each task packs the columns that it needs.
struct MatMul {
  explicit MatMul(const BindRequest& request) {
    Shape a_shape = request.input_shape(0);
    Shape b_shape = request.input_shape(1);
    Shape batch = request.output_shape();
    batch.resize(std::max({a_shape.size(), b_shape.size(), size_t{2}}) - 2);
    if (b_shape.size() == 1) b_shape.push_back(1);
    a = Matrices(a_shape, request.node.attrs.get_ints("perm0"), batch);
    b = Matrices(b_shape, request.node.attrs.get_ints("perm1"), batch);
    count = element_count(batch);
    const size_t threads = threads_for(static_cast<double>(count * std::max(a.rows, kTileRows)) *
                                           static_cast<double>(b.rows * b.columns) / 16,
                                       request.threads);
    blocks = GemmBlocks(a.rows, b.columns, b.rows, count >= 2 * static_cast<int64_t>(threads) ? 1 : threads);
    if (blocks.b_is_cached && blocks.threads == 1)
      blocks.rows = Parts::for_threads(a.rows, 1, static_cast<double>(a.rows * b.rows * b.columns) / 16);
    // Packed columns should still be in cache when they are used.
    constexpr int64_t kMaxPacked = 1 << 16;
    if (!blocks.b_is_cached)
      blocks.columns =
          Parts(b.columns, std::max(blocks.columns.count(), ceil_div(b.rows * b.columns, kMaxPacked)),
                gemm_kernels().tile_columns);
    size_t bytes = 0;
    // A product of no depth still needs somewhere to point.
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
  // A model's own MatMul has no attributes, and must not pass any off as ours.
  const bool has_stray_attributes = request.node.is("MatMul") && request.node.attrs.size() > 0;
  if (!is_all_float(request) || has_stray_attributes) return {};
  const MatMul product(request);
  return call_of(
      product, "pack+gemm",
      2.0 * static_cast<double>(element_count(request.output_shape())) * static_cast<double>(product.b.rows));
}

}  // namespace

StepKinds product_steps() {
  return {{ops::kDense, bind_dense, infer_dense},
          {ops::kMatMul, bind_matmul, infer_matmul},
          {"MatMul", bind_matmul}};
}

}  // namespace planish::cpu
