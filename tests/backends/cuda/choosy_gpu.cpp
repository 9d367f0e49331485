#include "backends/cuda/choosy_gpu.hpp"

#include <utility>

namespace planish::testing {
namespace {

const cuda::LibraryOptions* library_options_of(const cuda::Work& work) {
  if (const auto* product = std::get_if<cuda::LibraryMatMul>(&work)) return &product->options;
  if (const auto* convolution = std::get_if<cuda::LibraryConvolution>(&work)) return &convolution->options;
  return nullptr;
}

class ChoosyStream final : public cuda::Stream {
 public:
  explicit ChoosyStream(std::unique_ptr<cuda::Stream> inner) : inner_(std::move(inner)) {}

  cuda::Routine prepare(const cuda::Work& work, size_t choice) override {
    const cuda::LibraryOptions* const options = library_options_of(work);
    if (options != nullptr && ChoosyGpu::accepts && !ChoosyGpu::accepts(*options, choice)) return {};
    return inner_->prepare(work, choice);
  }

  void copy(void* to, const void* from, size_t bytes) override { inner_->copy(to, from, bytes); }
  void wait() override { inner_->wait(); }
  std::function<void()> record(FunctionRef<void()> work) override { return inner_->record(work); }

 private:
  std::unique_ptr<cuda::Stream> inner_;
};

}  // namespace

std::unique_ptr<cuda::Stream> ChoosyGpu::open_stream(void* callers) {
  return std::make_unique<ChoosyStream>(inner_.open_stream(callers));
}

}  // namespace planish::testing
