#include "backends/cuda/plain_gpu.hpp"

#include <cfloat>
#include <cstring>
#include <map>
#include <utility>

#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/cuda/choosy_gpu.hpp"
#include "backends/cuda/kernels/attention.hpp"
#include "backends/cuda/kernels/matmul.hpp"
#include "backends/cuda/kernels/rows.hpp"
#include "backends/cuda/kernels/window.hpp"
#include "runtime/accelerator.hpp"

namespace planish::testing {
namespace {

using namespace cuda;
using Tasks = std::vector<std::function<void()>>;

constexpr size_t kLibraryWorkspace = 1000;
// All ones are NaN in every float type, so that reading what was never written shows.
constexpr int kUnset = 0xff;
// What compute capability 8.6 lets a block have, which is the least of any GPU that the backend takes.
constexpr int32_t kMaxSharedBytes = 99 << 10;

Tasks queued;
std::map<const std::byte*, size_t, std::greater<>> device_blocks;

std::shared_ptr<void> unset_memory(size_t bytes) {
  const size_t size = round_up(static_cast<int64_t>(bytes), kDeviceAlignment);
  return {std::memset(std::aligned_alloc(kDeviceAlignment, size), kUnset, size), [](void* memory) {
            PlainGpu::instance().finish();
            device_blocks.erase(static_cast<std::byte*>(memory));
            std::free(memory);
          }};
}

void check_address(const void* address) {
  if (address == nullptr) return;
  const auto* const start = static_cast<const std::byte*>(address);
  const auto block = device_blocks.lower_bound(start);
  if (block == device_blocks.end() || start > block->first + block->second ||
      (start - block->first) % kDeviceAlignment != 0) {
    fail(ErrorCode::internal, "a launch was given memory that is not the device's, or is misaligned");
  }
}

template <class Job>
void perform(const Job& job, const Operands& operands) {
  require(item_count(job) > 0, "a GPU would refuse a launch of no threads");
  // Backwards, since a GPU promises no order.
  for (uint32_t item = item_count(job); item-- > 0;) compute(job, operands, item);
}

struct PlainBlock {
  template <class Body>
  void each(int32_t count, const Body& body) const {
    while (count-- > 0) body(count);
  }

  void multiply(const TileProduct& product) const {
    for (const Tile& tile : {product.left, product.right, product.sums}) {
      require(reinterpret_cast<uintptr_t>(tile.memory) % 32 == 0 &&
                  tile.pitch * element_size(tile.dtype) % 16 == 0,
              "tensor cores would refuse a tile");
    }
    multiply_plainly(*this, product);
  }
};

void perform(const Attention& attention, const Operands& operands) {
  const int32_t bytes = AttentionTiles(attention, nullptr).bytes;
  require(bytes <= kMaxSharedBytes, "{} bytes do not fit in shared memory", bytes);
  std::vector<Pack<char, 32>> shared(bytes / 32 + 1);
  const PlainBlock block;
  for (uint32_t index = 0; index < block_count(attention); ++index) {
    std::memset(shared.data(), kUnset, bytes);
    AttentionBlock<PlainBlock>(attention, operands, index, block, shared.data()).compute();
  }
}

void finish_sum(const LibraryOptions& options, const Operands& operands, float sum, int64_t bias,
                int64_t place) {
  if (options.has_bias) sum += load(options.dtype, operands.inputs[kBias], bias);
  if (options.has_residual) sum += load(options.dtype, operands.inputs[kResidual], place);
  // cuDNN's ReLU has an upper bound.
  store(options.dtype, operands.output, place, apply(Operation{options.activation, 0, FLT_MAX}, sum));
}

void perform(const LibraryMatMul& product, const Operands& operands) {
  const auto& [options, a, b, d, batch, scale] = product;
  require(a.rows == d.rows && a.columns == b.rows && b.columns == d.columns,
          "the matrices do not fit together");
  require(options.activation != "Clip"_fn, "cuBLASLt's ReLU would lose NaN");
  std::memset(operands.workspace, kUnset, kLibraryWorkspace);
  const Shape sizes{batch, d.columns, d.rows};
  Ints at(3);
  do {
    const int64_t index = at[0], column = at[1], row = at[2];
    float sum = PlainGpu::instance().settings.error;
    for (int64_t i = 0; i < a.columns; ++i) {
      sum += load(options.dtype, operands.inputs[kWeights], index * a.batch_stride + i * a.rows + row) *
             load(options.dtype, operands.inputs[kData], index * b.batch_stride + column * b.rows + i);
    }
    finish_sum(options, operands, scale * sum, row, index * d.batch_stride + column * d.rows + row);
  } while (planish::advance(at, sizes));
}

void perform(const LibraryConvolution& call, const Operands& operands) {
  const size_t rank = call.spatial_rank + 2;
  const auto offset = [&](const LibraryConvolution::Layout& layout, const Ints& index) {
    return offset_of(index, {layout.strides, rank});
  };
  for (size_t i = 0; i + 2 < rank; ++i) {
    const int64_t room = call.image.sizes[i + 2] + call.pads[i] + call.end_pads[i] -
                         (call.weights.sizes[i + 2] - 1) * call.dilations[i] - 1;
    require(call.result.sizes[i + 2] == room / call.strides[i] + 1, "cuDNN would expect another output size");
  }
  std::memset(operands.workspace, kUnset, kLibraryWorkspace);
  const int64_t filters_of_group = call.result.sizes[1] / (call.image.sizes[1] / call.weights.sizes[1]);
  Ints at(rank), tap(rank), source(rank);
  do {
    tap[0] = at[1];
    source[0] = at[0];
    float sum = 0;
    do {
      source[1] = at[1] / filters_of_group * call.weights.sizes[1] + tap[1];
      bool is_inside = true;
      for (size_t i = 2; i < rank; ++i) {
        source[i] = at[i] * call.strides[i - 2] + tap[i] * call.dilations[i - 2] - call.pads[i - 2];
        is_inside = is_inside && source[i] >= 0 && source[i] < call.image.sizes[i];
      }
      if (!is_inside) continue;
      sum += load(call.options.dtype, operands.inputs[kData], offset(call.image, source)) *
             load(call.options.dtype, operands.inputs[kWeights], offset(call.weights, tap));
    } while (planish::advance(std::span(tap).subspan(1), {call.weights.sizes + 1, rank - 1}));
    finish_sum(call.options, operands, sum, at[1] * call.bias.strides[1], offset(call.result, at));
  } while (planish::advance(at, {call.result.sizes, rank}));
}

class PlainStream final : public Stream {
 public:
  Routine prepare(const Work& work, size_t /*choice*/) override {
    const bool is_library =
        std::holds_alternative<LibraryMatMul>(work) || std::holds_alternative<LibraryConvolution>(work);
    const auto launch = [=, this](const Operands& operands) {
      for (const void* input : operands.inputs) check_address(input);
      check_address(operands.output);
      if (is_library) check_address(operands.workspace);
      ++gpu_.counts.launches;
      target_->emplace_back([=] { std::visit([&](const auto& job) { perform(job, operands); }, work); });
    };
    return {launch, is_library ? kLibraryWorkspace : 0};
  }

  void copy(void* to, const void* from, size_t bytes) override {
    target_->emplace_back([=] { std::memcpy(to, from, bytes); });
  }

  void wait() override {
    require(target_ == &queued, "a capture cannot wait");
    ++gpu_.counts.waits;
    gpu_.finish();
  }

  std::function<void()> record(FunctionRef<void()> work) override {
    Tasks recorded;
    target_ = &recorded;
    work();
    target_ = &queued;
    if (gpu_.settings.spoils_captures) return {};
    return [this, recorded] {
      ++gpu_.counts.replays;
      queued.insert(queued.end(), recorded.begin(), recorded.end());
    };
  }

 private:
  PlainGpu& gpu_ = PlainGpu::instance();
  Tasks* target_ = &queued;
};

}  // namespace

PlainGpu& PlainGpu::instance() {
  static PlainGpu gpu;
  return gpu;
}

const Backend& PlainGpu::backend() {
  static const auto kBackend = make_backend(cpu::backend(), []() -> Gpu& {
    static ChoosyGpu gpu(instance());
    return gpu;
  });
  return *kBackend;
}

std::shared_ptr<void> PlainGpu::allocate(size_t bytes) {
  if (bytes > settings.largest_allocation) fail(ErrorCode::out_of_memory, "the device is full");
  counts.allocated_bytes += bytes;
  std::shared_ptr<void> memory = unset_memory(bytes);
  device_blocks[static_cast<std::byte*>(memory.get())] = bytes;
  return memory;
}

std::shared_ptr<void> PlainGpu::allocate_pinned(size_t bytes) {
  return unset_memory(bytes);
}

std::unique_ptr<Stream> PlainGpu::open_stream(void* /*callers*/) {
  return std::make_unique<PlainStream>();
}

void PlainGpu::finish() {
  for (const auto& task : std::exchange(queued, {})) task();
}

}  // namespace planish::testing
