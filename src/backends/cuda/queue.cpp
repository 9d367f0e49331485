#include "backends/cuda/queue.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "backends/cuda/recipe_call.hpp"
#include "base/memory.hpp"

namespace planish::cuda {
namespace {

constexpr size_t kMinStagingBytes = 1 << 20, kMaxStagingBytes = 32 << 20;
// Several times the distinct layers of a large model. A context whose shapes keep changing starts again at
// this.
constexpr size_t kMaxKnownOffers = 1024;

}  // namespace

class Weights final : public Accelerator, public std::enable_shared_from_this<Weights> {
 public:
  explicit Weights(Gpu& gpu) : gpu_(gpu) {}

  std::shared_ptr<DeviceQueue> open_queue(void* stream, size_t workspace) override {
    return std::make_shared<Queue>(gpu_, shared_from_this(), stream, workspace);
  }

  std::shared_ptr<void> find(const void* data, size_t bytes, FunctionRef<std::shared_ptr<void>()> upload) {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<void>& copy = copies_[{data, bytes}];
    if (!copy) copy = upload();
    return copy;
  }

 private:
  Gpu& gpu_;
  std::mutex mutex_;
  std::map<std::pair<const void*, size_t>, std::shared_ptr<void>> copies_;
};

std::shared_ptr<Accelerator> accelerator_on(Gpu& gpu) {
  return std::make_shared<Weights>(gpu);
}

Queue::Queue(Gpu& gpu, std::shared_ptr<Weights> weights, void* stream, size_t workspace)
    : gpu_(gpu),
      weights_(std::move(weights)),
      is_callers_(stream != nullptr),
      pool_([this](size_t bytes) { return allocate(bytes); }, workspace) {
  gpu.check_thread();
  stream_ = gpu.open_stream(stream);
  fault_ = std::static_pointer_cast<int32_t>(gpu.allocate_pinned(sizeof(int32_t)));
  *fault_ = 0;
}

// The weights, the pinned memory and the libraries' plans may go with it.
Queue::~Queue() {
  stream_->wait_quietly();
}

DeviceCall Queue::bind(const BindRequest& request, size_t max_scratch) {
  return bind_recipes(*this, request, max_scratch);
}

std::shared_ptr<Offer> Queue::offer_for(const Work& work, const AlgorithmChoice& choice) {
  const auto* const call = std::get_if<LibraryCall>(&work);
  if (call == nullptr) return std::make_shared<Offer>(stream_->prepare(work, choice), Offer::Verdict::good);
  for (const KnownOffer& known : known_offers_) {
    if (known.choice == choice && known.call == *call) return known.offer;
  }
  if (known_offers_.size() == kMaxKnownOffers) {
    drain();
    known_offers_.clear();
  }
  auto offer = std::make_shared<Offer>(stream_->prepare(work, choice));
  if (!gpu_.computes()) offer->verdict = Offer::Verdict::good;
  if (!offer->routine.launch) offer->verdict = Offer::Verdict::refused;
  known_offers_.push_back({*call, choice, offer});
  return offer;
}

bool Queue::launch(const Routine& routine, Operands operands) {
  is_idle_ = false;
  operands.fault = fault_.get();
  return routine.launch(operands);
}

std::shared_ptr<void> Queue::awaited(std::shared_ptr<void> memory) const {
  void* const start = memory.get();
  return {start, [stream = stream_, memory = std::move(memory)](void*) mutable {
            stream->wait_quietly();
            memory.reset();
          }};
}

std::shared_ptr<void> Queue::allocate(size_t bytes) {
  return awaited(gpu_.allocate(std::max(bytes, size_t{1})));
}

std::shared_ptr<void> Queue::constant(const void* data, size_t bytes, bool is_lasting) {
  if (!is_lasting || !weights_) {
    std::shared_ptr<void> block = pool_.take(bytes);
    send(block.get(), data, Device::cpu, bytes);
    return block;
  }
  return weights_->find(data, bytes, [&] {
    std::shared_ptr<void> block = gpu_.allocate(std::max(bytes, size_t{1}));
    if (bytes > 0) copy(block.get(), data, bytes);
    // Other contexts will read it on other streams.
    drain();
    return block;
  });
}

void Queue::copy(void* to, const void* from, size_t bytes) {
  is_idle_ = false;
  stream_->copy(to, from, bytes);
}

std::byte* Queue::stage(size_t bytes) {
  if (!has_staging_room(bytes)) {
    const size_t wanted = std::clamp(2 * (staged_bytes_ + bytes), kMinStagingBytes, kMaxStagingBytes);
    if (staging_) drain();
    if (wanted > staging_bytes_) {
      staging_ = gpu_.allocate_pinned(wanted);
      staging_bytes_ = wanted;
    }
  }
  const size_t start = std::exchange(staged_bytes_, align_up(staged_bytes_ + bytes, kDeviceAlignment));
  return static_cast<std::byte*>(staging_.get()) + start;
}

void Queue::send(void* to, const void* from, Device source, size_t bytes) {
  if (source != Device::cpu && bytes > 0) return copy(to, from, bytes);
  for (size_t offset = 0; offset < bytes; offset += kMaxStagingBytes) {
    const size_t length = std::min(bytes - offset, kMaxStagingBytes);
    std::byte* const staged = stage(length);
    std::memcpy(staged, static_cast<const std::byte*>(from) + offset, length);
    copy(static_cast<std::byte*>(to) + offset, staged, length);
  }
}

void Queue::fetch(std::span<const Download> downloads) {
  std::vector<Download> staged;
  const auto finish = [&] {
    drain();
    for (const Download& piece : std::exchange(staged, {})) std::memcpy(piece.to, piece.from, piece.bytes);
  };
  for (const auto& [to, from, bytes] : downloads) {
    for (size_t offset = 0; offset < bytes; offset += kMaxStagingBytes) {
      const size_t length = std::min(bytes - offset, kMaxStagingBytes);
      if (!has_staging_room(length) && !staged.empty()) {
        // `stage` sizes the new memory by what the old one was too small for.
        const size_t outgrown = staged_bytes_;
        finish();
        staged_bytes_ = outgrown;
      }
      std::byte* const piece = stage(length);
      copy(piece, static_cast<const std::byte*>(from) + offset, length);
      staged.push_back({static_cast<std::byte*>(to) + offset, piece, length});
    }
  }
  finish();
  wait();
}

void Queue::drain() {
  if (!is_idle_) stream_->wait();
  is_idle_ = true;
  staged_bytes_ = 0;
}

void Queue::wait() {
  drain();
  if (std::exchange(*fault_, 0) != 0)
    fail(ErrorCode::invalid_input,
         "a Gather on the GPU met an index that is out of range, or a cache was given a length that it "
         "cannot hold");
}

std::function<void()> Queue::record(FunctionRef<void()> work) {
  std::function<void()> replay = stream_->record(work);
  if (!replay) return {};
  return [this, replay = std::move(replay)] {
    is_idle_ = false;
    replay();
  };
}

void Queue::begin_run() {
  gpu_.check_thread();
  // Left by a run that did not wait.
  if (*static_cast<volatile int32_t*>(fault_.get()) != 0) wait();
}

void Queue::end_run() {
  if (!is_callers_) wait();
}

}  // namespace planish::cuda
