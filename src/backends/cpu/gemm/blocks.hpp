#pragma once

#include "backends/cpu/tasks.hpp"

namespace planish::cpu {

/// How the result of a GEMM is cut into tasks.
struct GemmBlocks {
  /// For [m, k] by [k, n] in float32, on a kernel whose register tiles are `tile_columns` wide.
  static GemmBlocks for_caches(int64_t m, int64_t n, int64_t k, size_t threads, int64_t tile_columns);

  int64_t count() const { return rows.count() * columns.count(); }
  Range rows_of(int64_t block) const { return rows[columns.count() == 1 ? block : block / columns.count()]; }
  Range columns_of(int64_t block) const {
    return columns[columns.count() == 1 ? 0 : block % columns.count()];
  }

  Parts rows;
  Parts columns;
  /// See `Gemm`.
  bool b_is_cached = false;
};

}  // namespace planish::cpu
