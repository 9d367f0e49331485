#pragma once

#include "backends/cuda/gpu.hpp"
#include "runtime/backend.hpp"

namespace planish::testing {

/// Does a GPU's work on the CPU: kernel bodies one item at a time, and library calls as loops that follow
/// their descriptions. It tests everything up to the module, and nothing in it.
///
/// Work is put off until a wait, and launches must be given aligned memory from `allocate`.
class PlainGpu final : public cuda::Gpu {
 public:
  static PlainGpu& instance();
  /// The CUDA backend, on that behind a `ChoosyGpu`.
  static const Backend& backend();

  std::shared_ptr<void> allocate(size_t bytes) override;
  std::shared_ptr<void> allocate_pinned(size_t bytes) override;
  std::unique_ptr<cuda::Stream> open_stream(void* callers) override;
  void check_thread() override {}

  /// Does all that is queued.
  void finish();

  struct Settings {
    size_t largest_allocation = SIZE_MAX;
    /// Added to each sum of a library product.
    float error = 0;
    bool spoils_captures = false;
  } settings;

  struct Counts {
    size_t launches = 0, replays = 0, waits = 0, allocated_bytes = 0;
  } counts;
};

}  // namespace planish::testing
