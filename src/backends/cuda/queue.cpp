// A context's use of the GPU: recipes become calls, and copies go through pinned memory.
#include "backends/cuda/queue.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "base/memory.hpp"

namespace planish::cuda {
namespace {

constexpr size_t kMaxStagingBytes = 32 << 20;

class Weights final : public Accelerator {
 public:
  explicit Weights(Gpu& gpu) : gpu_(gpu) {}

  std::unique_ptr<DeviceQueue> open_queue(void* stream) override;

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

/// A recipe whose launches are all ready.
struct ReadyRecipe {
  void operator()(const Frame& frame) const {
    const auto address = [&](const Operand& operand) -> void* {
      switch (operand.in) {
        case Operand::In::input:
          return const_cast<void*>(frame.inputs[operand.index]);
        case Operand::In::output:
          return frame.outputs[operand.index];
        case Operand::In::table:
          return tables[operand.index].get();
        case Operand::In::scratch:
          return frame.scratch + operand.index;
        default:
          return nullptr;
      }
    };
    for (size_t i = 0; i < routines.size(); ++i) {
      const Launch& launch = recipe.launches[i];
      Operands operands{.output = address(launch.output),
                        .workspace = frame.scratch + recipe.scratch_bytes,
                        .fault = fault};
      std::ranges::transform(launch.inputs, operands.inputs, address);
      routines[i].launch(operands);
    }
  }

  Recipe recipe;
  int32_t* fault;
  std::vector<Routine> routines{};
  std::vector<std::shared_ptr<void>> tables{};
};

/// What was found by timing the node, if that was at these very sizes.
std::optional<Tuning> tuning_for(const BindRequest& request) {
  const std::optional<LayerParams> layer = weighted_layer(&request.node);
  const bool applies = layer && layer->tuning &&
                       layer->tuning->data_shape == request.input_shape(layer->data) &&
                       layer->tuning->weights_shape == request.input_shape(layer->weights);
  return applies ? layer->tuning : std::nullopt;
}

class Queue final : public RecipeQueue {
 public:
  Queue(Gpu& gpu, Weights* weights, void* stream)
      : gpu_(gpu),
        weights_(weights),
        stream_(gpu.open_stream(stream)),
        is_callers_(stream != nullptr),
        fault_(std::static_pointer_cast<int32_t>(gpu.allocate_pinned(sizeof(int32_t)))) {
    *fault_ = 0;
  }

  Device device() const override { return Device::cuda; }

  DeviceCall bind(const BindRequest& request) override {
    const Recipes recipes = recipes_for(request);
    if (recipes.empty()) return {};
    DeviceCall bound;
    if (const std::optional<Tuning> tuning = tuning_for(request))
      bound = prepare(recipes[tuning->recipe % recipes.size()], tuning->choice);
    for (size_t i = 0; i < recipes.size() && !bound.call.run; ++i) bound = prepare(recipes[i], 0);
    return bound;
  }

  DeviceCall prepare(const Recipe& recipe, size_t choice) override {
    ReadyRecipe ready{recipe, fault_.get()};
    DeviceCall bound{{.kernel = recipe.kernel, .scratch_bytes = recipe.scratch_bytes, .flops = recipe.flops}};
    for (const Launch& launch : recipe.launches) {
      const Routine& routine = ready.routines.emplace_back(stream_->prepare(launch.work, choice));
      if (!routine.launch) return {};
      bound.call.scratch_bytes =
          std::max(bound.call.scratch_bytes, recipe.scratch_bytes + routine.workspace_bytes);
      for (const Operand& operand : launch.inputs) {
        if (operand.in == Operand::In::input) bound.read_inputs.push_back(operand.index);
      }
    }
    for (const Tensor& table : recipe.tables)
      ready.tables.push_back(constant(table.raw(), table.byte_size(), false));
    bound.call.run = std::move(ready);
    return bound;
  }

  std::shared_ptr<void> allocate(size_t bytes) override { return gpu_.allocate(std::max(bytes, size_t{1})); }

  std::shared_ptr<void> constant(const void* data, size_t bytes, bool is_lasting) override {
    const auto upload = [&] {
      std::shared_ptr<void> copy = allocate(bytes);
      if (bytes > 0) stream_->copy(copy.get(), data, bytes);
      drain();
      return copy;
    };
    return is_lasting && weights_ != nullptr ? weights_->find(data, bytes, upload) : upload();
  }

  void send(void* to, const void* from, Device source, size_t bytes) override {
    if (source != Device::cpu && bytes > 0) return stream_->copy(to, from, bytes);
    in_pieces(bytes, [&](std::byte* staged, size_t offset, size_t length) {
      std::memcpy(staged, static_cast<const std::byte*>(from) + offset, length);
      stream_->copy(static_cast<std::byte*>(to) + offset, staged, length);
    });
  }

  void fetch(void* to, const void* from, size_t bytes) override {
    in_pieces(bytes, [&](std::byte* staged, size_t offset, size_t length) {
      stream_->copy(staged, static_cast<const std::byte*>(from) + offset, length);
      wait();
      std::memcpy(static_cast<std::byte*>(to) + offset, staged, length);
    });
  }

  void wait() override {
    drain();
    if (std::exchange(*fault_, 0) != 0)
      fail(ErrorCode::invalid_input, "a Gather on the GPU met an index that is out of range");
  }

  std::function<void()> record(FunctionRef<void()> work) override { return stream_->record(work); }

  void begin_run() override {
    gpu_.check_thread();
    // Left by a run that did not wait.
    if (*static_cast<volatile int32_t*>(fault_.get()) != 0) wait();
  }

  void end_run() override {
    if (!is_callers_) wait();
  }

 private:
  void drain() {
    stream_->wait();
    staged_bytes_ = 0;
  }

  /// Gives each piece pinned memory that no queued copy is using.
  void in_pieces(size_t bytes, FunctionRef<void(std::byte*, size_t, size_t)> move) {
    for (size_t offset = 0; offset < bytes; offset += kMaxStagingBytes) {
      const size_t length = std::min(bytes - offset, kMaxStagingBytes);
      if (const size_t needed = staged_bytes_ + length; needed > staging_bytes_) {
        drain();
        if (const size_t wanted = std::min(2 * needed, kMaxStagingBytes); wanted > staging_bytes_) {
          staging_ = gpu_.allocate_pinned(wanted);
          staging_bytes_ = wanted;
        }
      }
      const size_t start = std::exchange(staged_bytes_, align_up(staged_bytes_ + length, kDeviceAlignment));
      move(static_cast<std::byte*>(staging_.get()) + start, offset, length);
    }
  }

  Gpu& gpu_;
  /// Null where there is no engine.
  Weights* weights_;
  std::unique_ptr<Stream> stream_;
  bool is_callers_;
  std::shared_ptr<int32_t> fault_;
  std::shared_ptr<void> staging_;
  size_t staging_bytes_ = 0;
  size_t staged_bytes_ = 0;
};

std::unique_ptr<DeviceQueue> Weights::open_queue(void* stream) {
  gpu_.check_thread();
  return std::make_unique<Queue>(gpu_, this, stream);
}

}  // namespace

std::shared_ptr<Accelerator> accelerator_on(Gpu& gpu) {
  return std::make_shared<Weights>(gpu);
}

std::unique_ptr<RecipeQueue> queue_without_engine(Gpu& gpu) {
  gpu.check_thread();
  return std::make_unique<Queue>(gpu, nullptr, nullptr);
}

}  // namespace planish::cuda
