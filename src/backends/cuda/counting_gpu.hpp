#pragma once

#include <map>

#include "backends/cuda/gpu.hpp"
#include "planish/profile.hpp"

namespace planish::cuda {

/// Counts what it is asked to do, and does none of it. Its libraries take every call that real ones may, and
/// all that is read from it is zeros.
class CountingGpu final : public Gpu {
 public:
  std::shared_ptr<void> allocate(size_t bytes) override;
  std::shared_ptr<void> allocate_pinned(size_t bytes) override;
  std::unique_ptr<Stream> open_stream(void* callers) override;
  void check_thread() override {}
  bool computes() const override { return false; }

  /// Whether the address is in the device's memory.
  bool holds(const void* address) const;

  DeviceTraffic counts;

 private:
  /// The size of each, by its start.
  std::map<const std::byte*, size_t, std::greater<>> blocks_;
};

}  // namespace planish::cuda
