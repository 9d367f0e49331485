#include "backends/cpu/gemm/blocks.hpp"

#include "base/os/os.hpp"

namespace planish::cpu {

GemmBlocks GemmBlocks::for_caches(int64_t m, int64_t n, int64_t k, size_t threads, int64_t tile_columns) {
  const int64_t cache_floats = os::level2_cache_bytes() / kFloatBytes;
  const int64_t min_blocks = Parts::for_threads(INT32_MAX, threads).count();
  if (k * n <= cache_floats / 4 && m >= 2 * kTileRows * min_blocks && m >= n) {
    return {.rows = Parts(m, std::max(min_blocks, ceil_div(m * (k + n), cache_floats / 4)), kTileRows),
            .columns = Parts(n, 1),
            .b_is_cached = true};
  }

  // While the weights stream past, a slice of a block's rows stays in half of the cache, and its results in a
  // quarter.
  const int64_t max_rows =
      std::clamp<int64_t>(cache_floats / 2 / std::clamp<int64_t>(k, 1, kDepthBlock), kTileRows, 256);
  Parts rows(m, ceil_div(m, max_rows + max_rows / 8));
  // A thread that keeps to its own rows from step to step seldom needs data from another core's cache.
  constexpr int64_t kMinOwnRows = 48;
  const auto team = static_cast<int64_t>(threads);
  if (m >= team * kMinOwnRows) rows = Parts(m, round_up(rows.count(), team));

  const int64_t unit = m < 4 ? std::max(4 * kPanel, 2 * tile_columns) : tile_columns;
  const Parts columns(
      n, std::max(ceil_div(min_blocks, rows.count()), ceil_div(rows.longest() * n, cache_floats / 4)), unit);
  // Threads that split the rows would each read all the weights, which few rows do not hide.
  const bool shares_weights = k * n > cache_floats / 4 && columns.count() % team == 0;
  if (rows.count() * columns.count() < min_blocks / 2 && !shares_weights)
    rows = Parts(
        m, std::max(rows.count(), std::min(m / (2 * kTileRows), ceil_div(min_blocks / 2, columns.count()))));
  return {rows, columns};
}

}  // namespace planish::cpu
