#include "backends/cpu/conv/winograd_tiles.hpp"

#include "backends/cpu/simd/layout.hpp"
#include "base/os/os.hpp"

namespace planish::cpu {

WinogradTiles::WinogradTiles(const BindRequest& request, const GemmParams& params,
                             const ConvGeometry& given_geometry, int64_t point_bytes, size_t own_bytes,
                             size_t shared_bytes)
    : geometry(given_geometry),
      size(params.method() == ConvMethod::winograd2 ? 2 : 4),
      points((size + 2) * (size + 2)),
      columns(params.weights.columns),
      point_bytes_(point_bytes),
      across_(ceil_div(geometry.width.output, size)),
      down_(ceil_div(geometry.height.output, size)),
      column_step_(winograd_columns(columns, params.groups())),
      is_grouped_(params.groups() > 1) {
  channels = is_grouped_ ? std::min(columns, column_step_) : geometry.channels;
  const int64_t matrix = geometry.channels / params.groups() * columns;
  const int64_t tiles = geometry.batch * down_ * across_;
  const int64_t width = std::min(columns, column_step_);
  const auto threads = static_cast<int64_t>(threads_for(
      static_cast<double>(tiles * points) * static_cast<double>(matrix) / machine::kFloatMultiplyAddsPerCycle,
      request.threads));
  // Every block reads all the weights, so a block is as tall as the cache allows, and taller if they are
  // large.
  const int64_t fitting =
      os::level2_cache_bytes() * 3 / 4 / (points * (channels * point_bytes + width * kFloatBytes));
  const int64_t least = matrix > 128 * 128 ? 9 * kTileRows : 3 * kTileRows;
  blocks_ = Parts(tiles, ceil_div(tiles, std::max(least, fitting / kTileRows * kTileRows)), kTileRows);
  shares_points_ = !is_grouped_ && tiles < 3 * kTileRows * threads && threads > 1 &&
                   ceil_div(columns, column_step_) >= threads;
  if (!shares_points_ && (!is_grouped_ || columns < threads * column_step_))
    blocks_ = Parts(tiles, round_up(blocks_.count(), threads), kTileRows);

  // An extra cache line keeps the points of a tile from all falling in one set of the cache.
  point_stride = blocks_.longest() * channels + kPanel * kFloatBytes / point_bytes;
  product_stride = blocks_.longest() * width + kPanel;
  transformed_ =
      ScratchArray<std::byte>(shares_points_ ? shared_bytes : own_bytes, points * point_stride * point_bytes);
  products = ScratchArray<std::byte>(own_bytes, points * product_stride * kFloatBytes);
  parallel_for = ParallelFor(request, static_cast<size_t>(threads), own_bytes, shared_bytes);
}

WinogradTiles::Place WinogradTiles::place_of(int64_t tile) const {
  const auto [batch, row, column] = corner_of(tile);
  return {(batch * geometry.height.output + row) * geometry.width.output + column,
          std::min(size, geometry.height.output - row), std::min(size, geometry.width.output - column)};
}

void WinogradTiles::run(const Frame& frame, FunctionRef<void(Range, Range, std::byte*, std::byte*)> transform,
                        FunctionRef<void(Range, Range, const std::byte*, std::byte*)> finish) const {
  const Parts groups(columns, columns, column_step_);
  if (is_grouped_) {
    return parallel_for.run(frame, blocks_.count() * groups.count(), [&](int64_t task, std::byte* scratch) {
      const Range tiles = blocks_[task / groups.count()], group = groups[task % groups.count()];
      transform(tiles, group, transformed_.in(scratch), scratch);
      finish(tiles, group, transformed_.in(scratch), scratch);
    });
  }
  if (!shares_points_) {
    return parallel_for.run(frame, blocks_.count(), [&](int64_t block, std::byte* scratch) {
      transform(blocks_[block], {0, channels}, transformed_.in(scratch), scratch);
      for (int64_t group = 0; group < groups.count(); ++group)
        finish(blocks_[block], groups[group], transformed_.in(scratch), scratch);
    });
  }
  std::byte* const shared = transformed_.in(frame.scratch);
  for (int64_t block = 0; block < blocks_.count(); ++block) {
    const Range tiles = blocks_[block];
    const Parts parts = Parts::for_threads(tiles.count, frame.workers->count());
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* scratch) {
      transform({tiles.first + parts[part].first, parts[part].count}, {0, channels},
                shared + parts[part].first * channels * point_bytes_, scratch);
    });
    parallel_for.run(frame, groups.count(), [&](int64_t group, std::byte* scratch) {
      finish(tiles, groups[group], shared, scratch);
    });
  }
}

}  // namespace planish::cpu
