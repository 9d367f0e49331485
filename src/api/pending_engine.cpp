#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "base/cancellation.hpp"
#include "base/fail.hpp"
#include "planish/engine.hpp"

namespace planish {

class PendingEngine::Impl {
 public:
  /// `work` is given the callback to report to; `listener` is the user's own.
  Impl(const std::function<Engine(const ProgressCallback&)>& work, ProgressCallback listener)
      : listener_(std::move(listener)),
        result_(std::async(std::launch::async, [this, work] { return run(work); })) {}
  ~Impl() {
    cancel();
    result_.wait();
  }

  void cancel() { cancelled_ = true; }
  const std::shared_future<Engine>& result() const { return result_; }
  Progress progress() const {
    const std::lock_guard lock(mutex_);
    return progress_;
  }

 private:
  Engine run(const std::function<Engine(const ProgressCallback&)>& work) {
    const auto check = [this] {
      if (cancelled_) fail(ErrorCode::cancelled, "the work on the engine was cancelled");
    };
    std::optional<Engine> engine;
    cancellable(check, [&] { engine = work([this](const Progress& progress) { note(progress); }); });
    return std::move(engine).value();
  }

  void note(const Progress& progress) {
    check_cancelled();
    if (listener_) listener_(progress);
    const std::lock_guard lock(mutex_);
    progress_ = progress;
  }

  ProgressCallback listener_;
  std::atomic<bool> cancelled_ = false;
  mutable std::mutex mutex_;
  Progress progress_;
  // Last, because its thread uses the rest.
  std::shared_future<Engine> result_;
};

namespace {

template <class From, class Options>
PendingEngine start(Engine (*job)(const From&, const Options&), From from, Options options) {
  const ProgressCallback listener = options.progress;
  auto work = [job, from = std::move(from),
               options = std::move(options)](const ProgressCallback& note) mutable {
    options.progress = note;
    return job(from, options);
  };
  return PendingEngine(std::make_unique<PendingEngine::Impl>(std::move(work), listener));
}

}  // namespace

PendingEngine::PendingEngine(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
PendingEngine::PendingEngine(PendingEngine&&) noexcept = default;
PendingEngine& PendingEngine::operator=(PendingEngine&&) noexcept = default;
PendingEngine::~PendingEngine() = default;

Progress PendingEngine::progress() const {
  return impl_->progress();
}

bool PendingEngine::wait_for(double seconds) const {
  // The clock counts nanoseconds in 64 bits, which an infinite wait would overflow.
  constexpr double kForever = 1e9;
  const std::chrono::duration<double> patience(seconds > 0 ? std::min(seconds, kForever) : 0);
  return impl_->result().wait_for(patience) == std::future_status::ready;
}

void PendingEngine::cancel() {
  impl_->cancel();
}

Engine PendingEngine::get() const {
  return impl_->result().get();
}

PendingEngine build_async(Network network, BuildOptions options) {
  return start<Network, BuildOptions>(build, std::move(network), std::move(options));
}

PendingEngine build_async(Source source, BuildOptions options) {
  return start<Source, BuildOptions>(build, std::move(source), std::move(options));
}

PendingEngine load_async(Source source, LoadOptions options) {
  return start(load, std::move(source), std::move(options));
}

}  // namespace planish
