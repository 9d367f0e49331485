// What all vectorised kernels share. Those in each `kernels` folder are plain functions on plain data. They
// are compiled once for each instruction set, and a function such as `gemm_kernels()` gives the table for the
// set that this process runs. A kernel uses one thread, allocates nothing, and touches no memory past its
// operands.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "base/compiler.hpp"
#include "base/fields.hpp"

namespace planish::cpu {

/// A packed matrix is cut into panels of this many columns, each stored row after row, the last padded with
/// zeros. A row of a panel is one cache line and a whole number of vectors on every target, so all share one
/// packing.
inline constexpr int64_t kPanel = 16;

/// Rows of a register tile: with two vectors of columns they fill AVX2's 16 registers.
inline constexpr int64_t kTileRows = 6;

/// The deepest slice that is multiplied at once: 32 KiB of a panel.
inline constexpr int64_t kDepthBlock = 512;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Applied as results are stored. NaN passes through.
struct Clamp {
  float low = -kInfinity;
  float high = kInfinity;
  PLANISH_FIELDS(low, high)
};

}  // namespace planish::cpu
