#include "backends/cuda/kernels/choosy_gpu.hpp"

#include <utility>

namespace planish::testing {
namespace {

class ChoosyStream final : public cuda::Stream {
 public:
  explicit ChoosyStream(std::unique_ptr<cuda::Stream> inner) : inner_(std::move(inner)) {}

  cuda::Routine prepare(const cuda::Work& given, const cuda::AlgorithmChoice& choice) override {
    cuda::Work work = given;
    if (ChoosyGpu::tamper) ChoosyGpu::tamper(work);
    const auto* const call = std::get_if<cuda::LibraryCall>(&work);
    const cuda::LibraryOptions* const options = call != nullptr ? options_of(*call) : nullptr;
    if (options != nullptr && ChoosyGpu::accepts && !ChoosyGpu::accepts(*options)) return {};
    return inner_->prepare(work, choice);
  }

  void copy(void* to, const void* from, size_t bytes) override { inner_->copy(to, from, bytes); }
  void wait() override { inner_->wait(); }
  void wait_quietly() noexcept override { inner_->wait_quietly(); }
  std::function<void()> record(FunctionRef<void()> work) override { return inner_->record(work); }

 private:
  std::unique_ptr<cuda::Stream> inner_;
};

}  // namespace

std::unique_ptr<cuda::Stream> ChoosyGpu::open_stream(void* callers) {
  return std::make_unique<ChoosyStream>(inner_.open_stream(callers));
}

}  // namespace planish::testing
