// A dense layer in which each row chooses among several matrices, as in a mixture of experts. Only the chosen
// ones are read, and the rows that chose one go through it together.
#include <numeric>

#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/gemm/weights.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

void infer_grouped_dense(InferContext& ctx) {
  const Dims& choices = ctx.shape(kGroupChoices, 2);
  unify(ctx.shape(0, 2)[1], ctx.attrs().get_int("K"), "the channels of the data and of the weights");
  ctx.set_shape(0, {unify(ctx.shape(0)[0], choices[0], "the rows of the data and of the choices"), choices[1],
                    ctx.attrs().get_int("columns")});
}

/// A *pair* is a row and one of its choices, which together make one row of the result.
class GroupedDense {
 public:
  explicit GroupedDense(const BindRequest& request)
      : groups_(request.node.attrs.get_int("groups")),
        n_(request.node.attrs.get_int("columns")),
        k_(request.input_shape(0)[1]),
        choices_per_row_(request.input_shape(kGroupChoices)[1]),
        pairs_(element_count(request.input_shape(kGroupChoices))),
        has_codes_(request.has_input(kBlockScales)),
        zero_type_(request.has_input(kBlockZeros) ? request.inputs[kBlockZeros]->dtype : DType::undefined),
        common_zero_(request.node.attrs.get_float("zero", 0)),
        rounds_(request.node.attrs.get_bool("may_round")) {
    // The method follows from the shapes, so that a row's sums do not depend on what the other rows chose.
    const int64_t usual_rows = ceil_div(pairs_, groups_);
    const size_t threads =
        threads_for(flops() / kFlopsPerCycle * (usual_rows < kTileRows ? kTileRows : 1), request.threads);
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
    if (has_codes_) {
      layout_ = BlockLayout(request.node.attrs.get_int("bits"), k_, request.node.attrs.get_int("block_size"));
      is_direct_ = rounds_ || usual_rows <= kMaxDirectRows;
      row_bytes_ = (layout_.groups() * layout_.group + kLongestGroup) * (rounds_ ? 1 : kFloatBytes);
      widening_ = Widening(own, 0);
      prepared_ = ScratchArray<std::byte>(own, is_direct_ ? tile_rows * row_bytes_ : 0);
      factors_ = ScratchArray<GroupFactors>(own, is_direct_ ? tile_rows * layout_.groups() : 0);
    } else {
      weights_ = Weights(request, own, usual_rows, tile_rows);
    }
    parallel_for = ParallelFor(request, threads, own, shared);
  }

  double flops() const { return 2.0 * static_cast<double>(pairs_) * static_cast<double>(n_ * k_); }

  std::string describe() const {
    return has_codes_ ? text("grouped {}gemm of int{}", rounds_ ? "int8 " : "", layout_.bits)
                      : weights_.describe("grouped gemm");
  }

  void run(const Frame& frame) const {
    const int64_t tile_count = sort_into_tiles(frame);
    parallel_for.run(frame, tile_count * columns_.count(), [&](int64_t task, std::byte* scratch) {
      multiply(frame, tiles_.in(frame.scratch)[task / columns_.count()], columns_[task % columns_.count()],
               scratch);
    });
  }

  ParallelFor parallel_for;

 private:
  static constexpr double kFlopsPerCycle = 32;
  /// Enough to pay for widening the weights, while the rows still fit the cache.
  static constexpr int64_t kMaxTileRows = 16 * kTileRows;
  /// Keeps a tile's results in cache, and its task short.
  static constexpr int64_t kMaxTileColumns = 1024;
  /// For more rows of floats, it pays to widen the weights once for them all.
  static constexpr int64_t kMaxDirectRows = 4;

  /// PackedBf16 of one group that are neighbours in `order_`.
  struct Tile {
    int64_t group;
    Range pairs;
  };

  /// A counting sort. Returns the number of tiles.
  int64_t sort_into_tiles(const Frame& frame) const {
    const auto* const choices = frame.input<int64_t>(kGroupChoices);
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
    Gemm gemm{.m = tile.pairs.count,
              .n = columns.count,
              .depth = k_,
              .a = gathered_.in(scratch),
              .a_stride = k_,
              .c = results_.in(scratch),
              .c_stride = columns.count};
    const int64_t column = tile.group * round_up(n_, kPanel) + columns.first;
    Epilogue().multiply(gemm, [&] {
      has_codes_ ? multiply_by_codes(gemm, frame, column / kPanel, scratch)
                 : weights_.multiply(gemm, frame, column, column, scratch);
    });
    for (int64_t i = 0; i < tile.pairs.count; ++i)
      std::copy_n(gemm.c + i * columns.count, columns.count, frame.output() + pairs[i] * n_ + columns.first);
  }

  void multiply_by_codes(const Gemm& whole, const Frame& frame, int64_t first_panel,
                         std::byte* scratch) const {
    const BlockKernels& kernels = block_kernels();
    const BlockWeights weights = block_weights(frame, layout_, zero_type_, common_zero_);
    const auto prepared_from = [&](int64_t row) {
      return BlockRows{rounds_, prepared_.in(scratch) + row * row_bytes_, row_bytes_,
                       factors_.in(scratch) + row * layout_.groups()};
    };
    // A row with an infinity, say, cannot be prepared, and is multiplied by widened weights.
    std::array<bool, kMaxTileRows> is_prepared{};
    for (int64_t row = 0; is_direct_ && row < whole.m; ++row)
      is_prepared[row] = kernels.prepare(layout_, whole.a + row * k_, prepared_from(row));
    for (int64_t first = 0, end = 0; first < whole.m; first = end) {
      end = std::find(is_prepared.begin() + first, is_prepared.begin() + whole.m, !is_prepared[first]) -
            is_prepared.begin();
      Gemm part = whole;
      part.m = end - first;
      part.a += first * k_;
      part.c += first * whole.c_stride;
      is_prepared[first] ? kernels.multiply(part, prepared_from(first), weights, first_panel)
                         : widening_.multiply(part, scratch, weights, first_panel);
    }
  }

  int64_t groups_, n_, k_, choices_per_row_, pairs_;
  bool has_codes_;
  DType zero_type_;
  float common_zero_;
  bool rounds_;
  /// Whether the codes are multiplied as they are.
  bool is_direct_ = false;
  int64_t row_bytes_ = 0;
  BlockLayout layout_;
  Parts columns_;
  Weights weights_;
  Widening widening_;
  /// These three are shared by the tasks.
  ScratchArray<int64_t> ends_, order_;
  ScratchArray<Tile> tiles_;
  ScratchArray<float> gathered_, results_;
  ScratchArray<std::byte> prepared_;
  ScratchArray<GroupFactors> factors_;
};

Call bind_grouped_dense(const BindRequest& request) {
  const GroupedDense dense(request);
  return call_of(dense, dense.describe(), dense.flops());
}

}  // namespace

StepKinds grouped_product_steps() {
  return {{ops::kGroupedDense, bind_grouped_dense, infer_grouped_dense}};
}

}  // namespace planish::cpu
