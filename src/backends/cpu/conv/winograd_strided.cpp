// A 3x3 convolution of stride 2, in 25 multiplications for four outputs instead of 36. Along each axis, two
// neighbouring outputs share the product of the one pixel that both of them read:
//
//   shared = x2 * (w0 + w2)
//   y0     = shared + (x0 - x2) * w0 + x1 * w1
//   y1     = shared + x3 * w1 + (x4 - x2) * w2
//
// No output involves a pixel that it does not read, so this needs none of the guard of the other tiles.
#include "backends/cpu/conv/winograd.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"
#include "base/os/os.hpp"

namespace planish::cpu {
namespace {

using Share = StridedTile::Share;

class StridedWinograd {
 public:
  StridedWinograd(const BindRequest& request, const GemmParams& params, const ConvGeometry& geometry)
      : geometry_(geometry),
        epilogue_(params.post_ops),
        channels_(geometry.channels),
        columns_(params.weights.columns),
        across_(ceil_div(geometry.width.output, 2)),
        down_(ceil_div(geometry.height.output, 2)) {
    const int64_t tiles = geometry.batch * down_ * across_;
    const size_t threads = threads_for(
        machine::gemm_cycles(tiles, columns_, StridedTile::kProducts * channels_), request.threads);
    // Every block reads all the weights, so it is as tall as the cache allows, within limits.
    const int64_t fitting = os::level2_cache_bytes() / 2 / kFloatBytes / (4 * channels_ + kSums * columns_);
    const int64_t most = std::clamp<int64_t>(fitting, 9 * kTileRows, 16 * kTileRows);
    blocks_ = Parts(tiles, round_up(ceil_div(tiles, most), static_cast<int64_t>(threads)), kTileRows);

    size_t bytes = 0;
    const int64_t rows = blocks_.longest();
    for (const int64_t terms : {1, 2, 4})
      kernels_[terms / 2] =
          bind_micro_kernel({request, params.weights, INT64_MAX, terms * channels_}, rows, bytes);
    zeros_ = ScratchArray<float>(bytes, channels_);
    windows_ = ScratchArray<Pixels>(bytes, rows);
    terms_ = ScratchArray<float>(bytes, rows * 4 * channels_);
    for (ScratchArray<float>& sum : sums_) sum = ScratchArray<float>(bytes, rows * columns_);
    parallel_for = ParallelFor(request, threads, bytes);
  }

  std::string name() const { return kernels_[0]->describe("strided winograd"); }

  void run(const Frame& frame) const {
    parallel_for.run(frame, blocks_.count(), [&](int64_t block, std::byte* scratch) {
      const FlushDenormals flush;
      convolve({frame, blocks_[block], scratch});
    });
  }

  ParallelFor parallel_for;

 private:
  /// What all four outputs share, what each row of them does, what a column does, and what one alone has.
  enum Sum : uint8_t { kOfAll, kOfTop, kOfBottom, kOfColumn, kOwn, kSums };
  using Pixels = std::array<std::array<const float*, StridedTile::kSide>, StridedTile::kSide>;

  struct Block {
    const Frame& frame;
    Range tiles;
    std::byte* scratch;
  };

  void list_pixels(const Block& block) const {
    float* const zeros = zeros_.in(block.scratch);
    std::fill_n(zeros, channels_, 0.0F);
    for (int64_t i = 0; i < block.tiles.count; ++i) {
      const int64_t tile = block.tiles.first + i, band = tile / across_;
      const int64_t top = geometry_.height.source(band % down_ * 2, 0),
                    left = geometry_.width.source(tile % across_ * 2, 0);
      for (int64_t y = 0; y < StridedTile::kSide; ++y) {
        const int64_t line = (band / down_ * geometry_.height.input + top + y) * geometry_.width.input + left;
        for (int64_t x = 0; x < StridedTile::kSide; ++x) {
          const bool is_inside = geometry_.height.holds(top + y) && geometry_.width.holds(left + x);
          windows_.in(block.scratch)[i][y][x] =
              is_inside ? block.frame.input(0) + (line + x) * channels_ : zeros;
        }
      }
    }
  }

  /// Multiplies rows of `terms_` by the weights of one pair of shares.
  void multiply(const Block& block, Share down, Share across, int64_t rows, const float* addend,
                float* sums) const {
    const int64_t terms = StridedTile::term_count(down, across), depth = terms * channels_;
    const int64_t column = StridedTile::first_product(down, across) * round_up(columns_, kPanel) / terms;
    GemmBlock gemm{.gemm = {.m = rows,
                            .n = columns_,
                            .depth = depth,
                            .a = terms_.in(block.scratch),
                            .a_stride = depth,
                            .c = sums,
                            .c_stride = columns_,
                            .residual = addend},
                   .column = column};
    kernels_[terms / 2]->multiply(block.frame, gemm, block.scratch);
  }

  void sum(const Block& block, Share down, Share across, const float* addend, Sum result) const {
    StridedTerms terms{.pixels = windows_.in(block.scratch)->front().data(),
                       .tiles = block.tiles.count,
                       .channels = channels_,
                       .out = terms_.in(block.scratch),
                       .out_stride = StridedTile::term_count(down, across) * channels_};
    for (const StridedTile::Term& y : StridedTile::terms_of(down)) {
      for (const StridedTile::Term& x : StridedTile::terms_of(across)) {
        winograd_kernels().strided_term(terms, y, x);
        terms.out += channels_;
      }
    }
    multiply(block, down, across, block.tiles.count, addend, sums_[result].in(block.scratch));
  }

  void convolve(const Block& block) const {
    list_pixels(block);
    const auto sums = [&](Sum which) { return sums_[which].in(block.scratch); };
    sum(block, Share::both, Share::both, nullptr, kOfAll);
    sum(block, Share::first, Share::both, sums(kOfAll), kOfTop);
    sum(block, Share::second, Share::both, sums(kOfAll), kOfBottom);
    for (int64_t x = 0; x < 2; ++x) {
      sum(block, Share::both, Share(x), nullptr, kOfColumn);
      for (int64_t y = 0; y < 2; ++y) {
        sum(block, Share(y), Share(x), sums(y == 0 ? kOfTop : kOfBottom), kOwn);
        store(block, y, x);
      }
    }
  }

  /// One of the four outputs of each tile.
  void store(const Block& block, int64_t y, int64_t x) const {
    const WinogradStore to = winograd_store(block.frame, epilogue_, 0);
    int64_t image = block.tiles.first / across_ / down_, row = block.tiles.first / across_ % down_ * 2 + y,
            column = block.tiles.first % across_ * 2 + x;
    for (int64_t i = 0; i < block.tiles.count; ++i) {
      if (row < geometry_.height.output && column < geometry_.width.output) {
        float* const own = sums_[kOwn].in(block.scratch) + i * columns_;
        const int64_t position =
            ((image * geometry_.height.output + row) * geometry_.width.output + column) * columns_;
        if (!winograd_kernels().add_finite(sums_[kOfColumn].in(block.scratch) + i * columns_, own, columns_))
          convolve_directly(block, windows_.in(block.scratch)[i], 2 * y, 2 * x, own);
        winograd_kernels().store_pixel(own, columns_, position, to);
        epilogue_.finish(to.out + position, 1, columns_, columns_);
      }
      column += 2;
      if (column < 2 * across_) continue;
      column = x, row += 2;
      if (row >= 2 * down_) row = y, ++image;
    }
  }

  /// A difference makes NaN of an infinity. Between them, the four outputs' own weights have all nine taps.
  void convolve_directly(const Block& block, const Pixels& pixels, int64_t top, int64_t left,
                         float* sums) const {
    for (int64_t corner = 0; corner < 4; ++corner) {
      const int64_t y = corner / 2, x = corner % 2;
      for (int64_t term = 0; term < 4; ++term) {
        const int64_t i = term / 2, j = term % 2;
        const bool is_new = i >= y && j >= x;
        std::copy_n(is_new ? pixels[top + y + i][left + x + j] : zeros_.in(block.scratch), channels_,
                    terms_.in(block.scratch) + term * channels_);
      }
      multiply(block, Share(y), Share(x), 1, corner > 0 ? sums : nullptr, sums);
    }
  }

  ConvGeometry geometry_;
  Epilogue epilogue_;
  int64_t channels_, columns_, across_, down_;
  Parts blocks_;
  /// For one term, two and four.
  std::array<std::shared_ptr<const BoundKernel>, 3> kernels_;
  ScratchArray<float> zeros_, terms_;
  ScratchArray<Pixels> windows_;
  std::array<ScratchArray<float>, kSums> sums_;
};

}  // namespace

Call bind_winograd_strided(const BindRequest& request, const GemmParams& params,
                           const ConvGeometry& geometry) {
  const StridedWinograd step(request, params, geometry);
  return call_of(step, step.name());
}

}  // namespace planish::cpu
