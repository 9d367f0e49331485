// A GPU on the CPU, for tests. The CUDA module's own sources are built against it in place of the CUDA
// runtime, cuBLASLt and cuDNN. It takes every liberty that their documentation allows, and reports what that
// forbids:
//
// - Each thread of a block is a fiber, and they take turns in a seeded order. Shared memory starts as NaN.
// - A stream's work is put off until something waits for it. `cudaFree` does not wait.
// - The CPU cannot read or write the device's memory.
// - A fault in a kernel is returned by the next wait, and by every call after it, until `reset`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace planish::emulator {

/// One of the algorithms that a library suggests.
struct Algorithm {
  size_t workspace_bytes = 1000;
  bool takes_addends = true;
  bool takes_activation = true;
  /// Its ReLU makes 0 of NaN, or the largest float32 of infinity.
  bool loses_nan = false, loses_infinity = false;
  bool refuses_launch = false;
  /// Only cuDNN has these two kinds.
  bool needs_compiling = false, is_fallback = false;
  /// Added to each sum.
  float error = 0;
};

struct Settings {
  /// In the order in which they are suggested.
  std::vector<Algorithm> cublas{{.loses_nan = true}}, cudnn{{}, {.needs_compiling = true}};
  size_t largest_allocation = SIZE_MAX;
  /// As another thread does by waiting for the whole device.
  bool spoils_captures = false;
  /// A planted fault: the barrier at this "file:line" does nothing.
  std::string missing_barrier{};
};

struct Counts {
  /// Launches include calls to the libraries, but not those of a graph that is replayed.
  size_t launches = 0, replays = 0, waits = 0, allocations = 0, allocated_bytes = 0;
  size_t copies_to_device = 0, copies_to_cpu = 0, compilations = 0;
  /// Each that a thread has reached, as "file:line".
  std::set<std::string> barriers{};
};

Settings& settings();
Counts& counts();

/// Drops the queued work and any fault, and restores the settings, the counts and the seed. The environment
/// variable PLANISH_EMULATOR_SEED chooses another seed.
void reset();

}  // namespace planish::emulator
