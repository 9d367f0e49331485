// A context's use of the GPU: its memory, its copies, which go through pinned memory, and its launches.
#pragma once

#include "backends/cuda/gpu.hpp"
#include "runtime/accelerator.hpp"

namespace planish::cuda {

std::shared_ptr<Accelerator> accelerator_on(Gpu& gpu);

class Weights;

/// A library's algorithm for one call. Layers of one shape share it, and what has been learnt of it.
struct Offer {
  enum class Verdict : uint8_t { untried, good, refused };

  Routine routine;
  Verdict verdict = Verdict::untried;
};

class Queue final : public DeviceQueue {
 public:
  /// `weights` is null where there is no engine. The other two are as in `Accelerator::open_queue`.
  explicit Queue(Gpu& gpu, std::shared_ptr<Weights> weights = nullptr, void* stream = nullptr,
                 size_t workspace = SIZE_MAX);
  ~Queue() override;

  Device device() const override { return Device::cuda; }
  DeviceCall bind(const BindRequest& request, size_t max_scratch) override;
  std::shared_ptr<void> allocate(size_t bytes) override;
  DevicePool& pool() override { return pool_; }
  std::shared_ptr<void> constant(const void* data, size_t bytes, bool is_lasting) override;
  void send(void* to, const void* from, Device source, size_t bytes) override;
  using DeviceQueue::fetch;
  void fetch(std::span<const Download> downloads) override;
  void wait() override;
  std::function<void()> record(FunctionRef<void()> work) override;
  void begin_run() override;
  void end_run() override;

  /// One of our kernels is always good. Where a library has no algorithm, the offer is refused already.
  std::shared_ptr<Offer> offer_for(const Work& work, const AlgorithmChoice& choice);
  /// As `Routine::launch`.
  bool launch(const Routine& routine, Operands operands);

 private:
  struct KnownOffer {
    LibraryCall call;
    AlgorithmChoice choice;
    std::shared_ptr<Offer> offer;
  };

  /// Makes letting go of the memory wait for the stream, which `cudaFree` does not promise to do.
  std::shared_ptr<void> awaited(std::shared_ptr<void> memory) const;
  void copy(void* to, const void* from, size_t bytes);
  /// Waits, and leaves any fault for later.
  void drain();
  bool has_staging_room(size_t bytes) const { return staged_bytes_ + bytes <= staging_bytes_; }
  /// Pinned memory that no queued copy is using. Without room for it, this first waits.
  std::byte* stage(size_t bytes);

  Gpu& gpu_;
  std::shared_ptr<Weights> weights_;
  std::shared_ptr<Stream> stream_;
  bool is_callers_;
  bool is_idle_ = true;
  std::shared_ptr<int32_t> fault_;
  DevicePool pool_;
  std::vector<KnownOffer> known_offers_;
  std::shared_ptr<void> staging_;
  size_t staging_bytes_ = 0;
  size_t staged_bytes_ = 0;
};

}  // namespace planish::cuda
