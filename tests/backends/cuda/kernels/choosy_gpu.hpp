#pragma once

#include "backends/cuda/gpu.hpp"

namespace planish::testing {

/// Passes work on to another GPU, real or emulated, but for the library calls that `accepts` turns down. That
/// brings out the recipes and kernels behind them, which the libraries seldom leave anything to.
class ChoosyGpu final : public cuda::Gpu {
 public:
  explicit ChoosyGpu(cuda::Gpu& inner) : inner_(inner) {}

  std::shared_ptr<void> allocate(size_t bytes) override { return inner_.allocate(bytes); }
  std::shared_ptr<void> allocate_pinned(size_t bytes) override { return inner_.allocate_pinned(bytes); }
  std::unique_ptr<cuda::Stream> open_stream(void* callers) override;
  void check_thread() override { inner_.check_thread(); }

  /// While this is empty, every call is passed on.
  static inline std::function<bool(const cuda::LibraryOptions&)> accepts;
  /// Sees all work first, and may change it.
  static inline std::function<void(cuda::Work&)> tamper;

 private:
  cuda::Gpu& inner_;
};

}  // namespace planish::testing
