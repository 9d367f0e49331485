// A dense layer in which each row chooses among several matrices, as in a mixture of experts. Only the chosen
// ones are read, and the rows that chose one go through it together.
#include <numeric>

#include "backends/cpu/gemm/micro_kernel.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

void infer_grouped_gemm(InferContext& ctx) {
  const GroupedGemmParams params = ops::kGroupedGemm.params(ctx.node());
  const Dims &data = ctx.shape(params.data, 2), &choices = ctx.shape(params.choices, 2);
  unify(data[1], params.weights.channels, "the channels of the data and of the weights");
  ctx.set_shape(0, {unify(data[0], choices[0], "the rows of the data and of the choices"), choices[1],
                    params.weights.columns});
}

/// A *pair* is a row and one of its choices, which together make one row of the result.
class GroupedGemm {
 public:
  GroupedGemm(const BindRequest& request, const GroupedGemmParams& params)
      : choices_(params.choices),
        groups_(params.groups),
        n_(params.weights.columns),
        k_(params.weights.channels),
        choices_per_row_(request.input_shape(choices_)[1]),
        pairs_(element_count(request.input_shape(choices_))) {
    // The method follows from the shapes, so that a row's sums do not depend on what the other rows chose.
    const int64_t usual_rows = ceil_div(pairs_, groups_);
    const size_t threads = threads_for(
        machine::cycles_at(1, flops()) * (usual_rows < kTileRows ? kTileRows : 1), request.threads);
    const int64_t usual_tiles = std::max<int64_t>({std::min(pairs_, groups_), pairs_ / kMaxTileRows, 1});
    const int64_t parts = ceil_div(Parts::for_threads(n_, threads).count(), usual_tiles);
    columns_ = Parts(n_, std::max(parts, ceil_div(n_, kMaxTileColumns)), gemm_kernels().tile_columns);
    const int64_t tile_rows = std::min(pairs_, kMaxTileRows);

    size_t own = 0, shared = 0;
    ends_ = ScratchArray<int64_t>(shared, groups_ + 1);
    order_ = ScratchArray<int64_t>(shared, pairs_);
    tiles_ = ScratchArray<Tile>(shared, groups_ + pairs_ / kMaxTileRows);
    gathered_ = ScratchArray<float>(own, tile_rows * k_);
    results_ = ScratchArray<float>(own, tile_rows * columns_.longest());
    kernel_ = bind_micro_kernel({request, params.weights, usual_rows, k_}, tile_rows, own);
    parallel_for = ParallelFor(request, threads, own, shared);
  }

  double flops() const { return 2.0 * static_cast<double>(pairs_) * static_cast<double>(n_ * k_); }

  std::string describe() const { return "grouped " + kernel_->describe("gemm"); }

  void run(const Frame& frame) const {
    const int64_t tile_count = sort_into_tiles(frame);
    parallel_for.run(frame, tile_count * columns_.count(), [&](int64_t task, std::byte* scratch) {
      multiply(frame, tiles_.in(frame.scratch)[task / columns_.count()], columns_[task % columns_.count()],
               scratch);
    });
  }

  ParallelFor parallel_for;

 private:
  /// Enough to pay for widening the weights, while the rows still fit the cache.
  static constexpr int64_t kMaxTileRows = 16 * kTileRows;
  /// Keeps a tile's results in cache, and its task short.
  static constexpr int64_t kMaxTileColumns = 1024;

  /// Pairs of one group that are neighbours in `order_`.
  struct Tile {
    int64_t group;
    Range pairs;
  };

  /// A counting sort. Returns the number of tiles.
  int64_t sort_into_tiles(const Frame& frame) const {
    const auto* const choices = frame.input<int64_t>(choices_);
    int64_t* const ends = ends_.in(frame.scratch);
    std::fill_n(ends, groups_ + 1, 0);
    for (const int64_t group : std::span(choices, static_cast<size_t>(pairs_))) {
      require(group >= 0 && group < groups_, "there is no group {} among {}", group, groups_);
      ++ends[group + 1];
    }
    // Each entry is where its group starts, until the pairs have been placed.
    std::partial_sum(ends, ends + groups_, ends);
    for (int64_t pair = 0; pair < pairs_; ++pair) order_.in(frame.scratch)[ends[choices[pair]]++] = pair;
    int64_t count = 0;
    for (int64_t group = 0, first = 0; group < groups_; first = ends[group++]) {
      for (; first < ends[group]; first += kMaxTileRows)
        tiles_.in(frame.scratch)[count++] = {group, {first, std::min(kMaxTileRows, ends[group] - first)}};
    }
    return count;
  }

  void multiply(const Frame& frame, const Tile& tile, Range columns, std::byte* scratch) const {
    const int64_t* const pairs = order_.in(frame.scratch) + tile.pairs.first;
    for (int64_t i = 0; i < tile.pairs.count; ++i)
      std::copy_n(frame.input(0) + pairs[i] / choices_per_row_ * k_, k_, gathered_.in(scratch) + i * k_);
    GemmBlock block{.gemm = {.m = tile.pairs.count,
                             .n = columns.count,
                             .depth = k_,
                             .a = gathered_.in(scratch),
                             .a_stride = k_,
                             .c = results_.in(scratch),
                             .c_stride = columns.count},
                    .column = tile.group * round_up(n_, kPanel) + columns.first};
    const FlushDenormals flush;
    kernel_->multiply(frame, block, scratch);
    for (int64_t i = 0; i < tile.pairs.count; ++i)
      std::copy_n(block.gemm.c + i * columns.count, columns.count,
                  frame.output() + pairs[i] * n_ + columns.first);
  }

  InputRef choices_;
  int64_t groups_, n_, k_, choices_per_row_, pairs_;
  Parts columns_;
  std::shared_ptr<const BoundKernel> kernel_;
  /// These three are shared by the tasks.
  ScratchArray<int64_t> ends_, order_;
  ScratchArray<Tile> tiles_;
  ScratchArray<float> gathered_, results_;
};

Call bind_grouped_gemm(const BindRequest& request) {
  const GroupedGemm step(request, ops::kGroupedGemm.params(request.node));
  return call_of(step, step.describe(), step.flops());
}

}  // namespace

StepKinds grouped_gemm_steps() {
  return {{ops::kGroupedGemm, bind_grouped_gemm, infer_grouped_gemm}};
}

}  // namespace planish::cpu
