// Dense layers and convolutions of 8-bit data and weights.
#include "backends/cpu/conv/indirection.hpp"
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/steps.hpp"
#include "base/dtype.hpp"
#include "base/os/os.hpp"

namespace planish::cpu {
namespace {

// Sums are finished this many columns at a time: one cache line of a byte result.
constexpr int64_t kChunk = 4 * kPanel;
constexpr int64_t kMaxRows = 24 * kTileRows;
// Each task gathers its rows anew, which should stay small beside multiplying them.
constexpr int64_t kMinColumns = 2 * kChunk;
constexpr double kByteProductsPerCycle = 32;

bool is_dense(const Attributes& attrs) {
  return !attrs.has("kernel_shape");
}

void infer_integer_product(InferContext& ctx) {
  const Attributes& attrs = ctx.attrs();
  ctx.set_dtype(0, dtype_from_code(attrs.get_int("output_dtype")));
  require(ctx.rank(0) > 0, "the data must not be a scalar");
  unify(ctx.shape(0).back(), attrs.get_int("channels"), "the channels of the data and of the weights");
  Dims shape = is_dense(attrs) ? ctx.shape(0) : windowed_shape(ctx, convolution_window(attrs), 0);
  shape.back() = attrs.get_int("columns");
  Epilogue::set_shape(ctx, std::move(shape));
}

/// Of 32-bit values of any type, in whole fours: scratch memory has room for that.
void transpose(const void* from, int64_t from_stride, int64_t rows, int64_t columns, int32_t* to,
               int64_t to_stride) {
  gemm_kernels().transpose(static_cast<const float*>(from), from_stride, round_up(rows, 4),
                           round_up(columns, 4), reinterpret_cast<float*>(to), to_stride);
}

struct IntegerProduct {
  IntegerProduct(const BindRequest& request, const ConvGeometry& geometry, size_t shared_bytes = 0)
      : layer(request, shared_bytes),
        groups(request.node.attrs.get_int("group", 1)),
        columns(layer.columns() / groups),
        image_bytes(element_count(request.input_shape(0))),
        has_weight_zero_points(request.node.attrs.get_bool("has_weight_zero_points")),
        has_excess(request.has_input(OutputStage::kExcess) &&
                   request.input_shape(OutputStage::kExcess)[0] > layer.columns() + 1),
        kernels(request.has_input(OutputStage::kExcess) ? integer_gemm_kernels().clipped
                                                        : integer_gemm_kernels().any),
        indirection(geometry, groups),
        depth_groups(ceil_div(indirection.taps() * indirection.depth(), kGroupBytes)),
        reads_in_place(geometry.is_pointwise() && groups == 1 && geometry.channels % kGroupBytes == 0 &&
                       kernels.gathered_bytes == 1 && !has_excess) {
    const int64_t row_bytes = depth_groups * kGroupBytes * kernels.gathered_bytes;
    // The extra line also keeps the rows of a tile from all falling in one set of the cache.
    row_stride = round_up(row_bytes, kGatherOverrun) + kGatherOverrun;
    const int64_t m = geometry.output_pixels();
    const auto threads = static_cast<int64_t>(
        threads_for(static_cast<double>(std::max(m, kTileRows) * layer.columns()) *
                        static_cast<double>(depth_groups * kGroupBytes) / kByteProductsPerCycle,
                    request.threads));
    const int64_t fitting = std::clamp(os::level2_cache_bytes() / 2 / row_stride, 4 * kTileRows, kMaxRows);
    const int64_t least_blocks = ceil_div(m, fitting);
    rows = Parts(m, m >= threads * 8 * kTileRows ? round_up(least_blocks, threads) : least_blocks, kTileRows);
    const int64_t blocks = groups * rows.count();
    const int64_t wanted = threads == 1 ? 1 : std::min(ceil_div(4 * threads, blocks), columns / kMinColumns);
    parts = Parts(columns, std::max(wanted, ceil_div(threads, blocks)), columns > kChunk ? kChunk : kPanel);

    size_t bytes = 0;
    indirection.reserve(rows.longest(), bytes);
    gathered = ScratchArray<std::byte>(bytes, round_up(rows.longest(), 4) * row_stride);
    sums = ScratchArray<int32_t>(bytes, round_up(rows.longest(), 4) * kChunk);
    row_sums = ScratchArray<int32_t>(bytes, has_weight_zero_points ? rows.longest() * kPanel : 0);
    // An odd number of lines spreads a column over all the sets of the cache.
    turned_stride = (ceil_div(rows.longest() + Outliers::kOverrun, kPanel) | 1) * kPanel;
    transposed_rows =
        ScratchArray<int32_t>(bytes, has_excess ? round_up(depth_groups, 4) * turned_stride : 0);
    outliers = ScratchArray<int32_t>(bytes, has_excess ? kChunk * turned_stride : 0);
    parallel_for = ParallelFor(request, static_cast<size_t>(threads), bytes, shared_bytes);
  }

  /// The weights end with a panel of ones, which sums each row.
  void sum_rows(const Frame& frame, IntegerGemm gemm, std::byte* scratch) const {
    gemm.n = gemm.c_stride = kPanel;
    gemm.b = frame.input<int32_t>(1) + groups * round_up(columns, kPanel) * depth_groups;
    gemm.c = row_sums.in(scratch);
    gemm.adds = false;
    kernels.multiply(gemm);
  }

  void start_from_excess(const Frame& frame, const IntegerGemm& gemm, Range chunk, std::byte* scratch) const {
    const int32_t* const list = frame.input<int32_t>(OutputStage::kExcess);
    integer_gemm_kernels().multiply_outliers({.rows = gemm.m,
                                              .columns = chunk.count,
                                              .transposed_rows = transposed_rows.in(scratch),
                                              .starts = list + chunk.first,
                                              .list = list,
                                              .out = outliers.in(scratch),
                                              .stride = turned_stride});
    transpose(outliers.in(scratch), turned_stride, chunk.count, gemm.m, gemm.c, gemm.c_stride);
  }

  void take_off_zero_points(const IntegerGemm& gemm, const int32_t* zero_points, std::byte* scratch) const {
    for (int64_t row = 0; row < gemm.m; ++row) {
      int8_kernels().subtract_multiple(zero_points, row_sums.in(scratch)[row * kPanel], gemm.n,
                                       gemm.c + row * gemm.c_stride);
    }
  }

  /// The left-hand side of a block's product.
  IntegerGemm rows_of(const Frame& frame, int64_t group, Range pixels, std::byte* scratch) const {
    const QuantParams data = layer.data_quant_params(frame);
    if (reads_in_place && data.flip == kernels.gathered_offset) {
      const int64_t depth = indirection.depth();
      return {.a = frame.input<std::byte>(0) + pixels.first * depth, .a_stride = depth};
    }
    const uint8_t* const image = frame.input<uint8_t>(0);
    kernels.gather(
        {.rows = pixels.count,
         .taps = indirection.taps(),
         .depth = indirection.depth(),
         .indirection = indirection.list(image + group * indirection.depth(), pixels, data.zero(), scratch),
         .end = image + image_bytes,
         .flip = data.flip,
         .out = gathered.in(scratch),
         .out_stride = row_stride});
    return {.a = gathered.in(scratch), .a_stride = row_stride};
  }

  void run_block(const Frame& frame, int64_t group, Range pixels, Range part, std::byte* scratch) const {
    IntegerGemm gemm = rows_of(frame, group, pixels, scratch);
    gemm.m = pixels.count;
    gemm.groups = depth_groups;
    gemm.panel_stride = depth_groups * kPanel;
    gemm.c = sums.in(scratch);
    gemm.adds = has_excess;
    if (has_excess)
      transpose(gemm.a, row_stride / kGroupBytes, gemm.m, depth_groups, transposed_rows.in(scratch),
                turned_stride);
    if (has_weight_zero_points) sum_rows(frame, gemm, scratch);
    for (int64_t first = part.first; first < part.end(); first += kChunk) {
      const Range chunk{group * columns + first, std::min(kChunk, part.end() - first)};
      gemm.n = gemm.c_stride = round_up(chunk.count, kPanel);
      gemm.b = frame.input<int32_t>(1) + (group * round_up(columns, kPanel) + first) * depth_groups;
      if (has_excess) start_from_excess(frame, gemm, chunk, scratch);
      kernels.multiply(gemm);
      if (has_weight_zero_points)
        take_off_zero_points(gemm, layer.terms(frame, OutputStage::weight_zero_point) + chunk.first, scratch);
      layer.finish(frame, gemm.c, gemm.c_stride, pixels, chunk);
    }
  }

  void run(const Frame& frame) const {
    layer.prepare(frame, layer.data_quant_params(frame).zero_point - kernels.gathered_offset);
    parallel_for.run(frame, rows.count() * groups * parts.count(), [&](int64_t task, std::byte* scratch) {
      const int64_t block = task / parts.count();
      run_block(frame, block % groups, rows[block / groups], parts[task % parts.count()], scratch);
    });
  }

  OutputStage layer;
  int64_t groups;
  /// Of one group.
  int64_t columns;
  int64_t image_bytes;
  bool has_weight_zero_points, has_excess;
  Int8Gemm kernels;
  IndirectionBuffer<uint8_t> indirection;
  int64_t depth_groups;
  /// Whether gathering would only copy the rows, given bytes of the sign that the kernel takes.
  bool reads_in_place;
  int64_t row_stride, turned_stride;
  Parts rows, parts;
  ScratchArray<std::byte> gathered;
  ScratchArray<int32_t> sums, row_sums, transposed_rows, outliers;
  ParallelFor parallel_for;
};

/// A dense layer is a window of one pixel, on one long line.
ConvGeometry sweep_of(const BindRequest& request) {
  const Shape shape = request.input_shape(0);
  if (!is_dense(request.node.attrs)) return {convolution_window(request.node.attrs), shape};
  ConvGeometry line;
  line.batch = 1;
  line.channels = shape.back();
  line.width.input = line.width.output = product(shape, 0, shape.size() - 1);
  return line;
}

Call bind_method(const BindRequest& request, const ConvGeometry& geometry) {
  switch (static_cast<ConvMethod>(request.node.attrs.get_int("method"))) {
    case ConvMethod::depthwise:
      return bind_integer_depthwise(request, geometry);
    case ConvMethod::winograd2:
      return bind_integer_winograd(request, geometry, 2);
    case ConvMethod::winograd4:
      return bind_integer_winograd(request, geometry, 4);
    default:
      return call_of(IntegerProduct(request, geometry),
                     request.has_input(OutputStage::kExcess) ? "tamed int8 gemm" : "int8 gemm");
  }
}

Call bind_integer_product(const BindRequest& request) {
  const ConvGeometry geometry = sweep_of(request);
  Call call = bind_method(request, geometry);
  call.flops = convolution_flops(geometry, request.node.attrs);
  return Epilogue::in_place(std::move(call), request);
}

}  // namespace

StepKinds integer_product_steps() {
  return {{ops::kIntegerProduct, bind_integer_product, infer_integer_product}};
}

}  // namespace planish::cpu
