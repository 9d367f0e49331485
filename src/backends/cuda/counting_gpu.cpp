#include "backends/cuda/counting_gpu.hpp"

#include <cmath>
#include <cstring>

#include "base/memory.hpp"

namespace planish::cuda {
namespace {

class CountingStream final : public Stream {
 public:
  explicit CountingStream(CountingGpu& gpu) : gpu_(gpu) {}

  Routine prepare(const Work& work, const AlgorithmChoice& choice) override {
    // cuDNN has to compile an engine for any activation but ReLU.
    const auto* const call = std::get_if<LibraryConvolution>(std::get_if<LibraryCall>(&work));
    const Operation activation = call != nullptr ? call->options.activation : Operation();
    if (!choice.may_compile && activation.function != "Identity"_fn &&
        activation != Operation{"Clip"_fn, 0, INFINITY})
      return {};
    return {[&gpu = gpu_](const Operands&) {
      ++gpu.counts.launches;
      return true;
    }};
  }

  void copy(void* to, const void* from, size_t bytes) override {
    DeviceTraffic& counts = gpu_.counts;
    DeviceTraffic::Copies& copies = !gpu_.holds(to)    ? counts.to_cpu
                                    : gpu_.holds(from) ? counts.on_device
                                                       : counts.to_device;
    ++copies.count;
    copies.bytes += bytes;
    if (!gpu_.holds(to)) std::memset(to, 0, bytes);
  }

  void wait() override { ++gpu_.counts.waits; }
  void wait_quietly() noexcept override { wait(); }
  /// So each launch is counted in each run.
  std::function<void()> record(FunctionRef<void()> /*work*/) override { return {}; }

 private:
  CountingGpu& gpu_;
};

}  // namespace

// The memory is never touched, and so costs only addresses.
std::shared_ptr<void> CountingGpu::allocate(size_t bytes) {
  std::shared_ptr<void> memory = allocate_bytes(bytes);
  void* const start = memory.get();
  blocks_[static_cast<std::byte*>(start)] = bytes;
  return {start,
          [this, memory = std::move(memory)](void* done) { blocks_.erase(static_cast<std::byte*>(done)); }};
}

std::shared_ptr<void> CountingGpu::allocate_pinned(size_t bytes) {
  return allocate_bytes(bytes);
}

std::unique_ptr<Stream> CountingGpu::open_stream(void* /*callers*/) {
  return std::make_unique<CountingStream>(*this);
}

bool CountingGpu::holds(const void* address) const {
  const auto* const byte = static_cast<const std::byte*>(address);
  const auto block = blocks_.lower_bound(byte);
  return block != blocks_.end() && std::less<>()(byte, block->first + block->second);
}

}  // namespace planish::cuda
