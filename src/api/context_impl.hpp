#pragma once

#include <atomic>

#include "api/overrides.hpp"
#include "api/run_limits.hpp"
#include "runtime/state/carried_state.hpp"

namespace planish {

/// A runner, with the validation that the runner expects of its caller. `Context` adds the rule of one caller
/// at a time.
class Context::Impl {
 public:
  /// Holds the context for one call, or throws `context_busy`.
  class Turn {
   public:
    explicit Turn(Impl& context);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { context_.activity_.store(Activity::idle, std::memory_order_release); }

    Impl* operator->() const { return &context_; }

   private:
    Impl& context_;
  };

  Impl(Engine engine, const ContextOptions& options);

  const Engine& engine() const { return engine_; }
  /// For what the public surface lacks, such as reports of each step.
  Runner& runner() { return *lane_.runner; }
  size_t threads() const { return threads_; }
  CarriedState& state() { return state_; }
  /// As `Runner::share_seeds`, for every runner of this context. Call it before the first run.
  void share_seeds(std::shared_ptr<Seeds> seeds) { lane_.runner->share_seeds(seeds_ = std::move(seeds)); }

  void set_input(size_t index, const TensorView& view);
  void set_input(size_t index, Value value);
  void set_output(size_t index, void* memory, size_t capacity_bytes, Device device = Device::cpu);
  void clear();
  void prepare(const std::map<std::string, Shape>& shapes);
  /// Moves to the variant of the engine that takes what is now overridden, as `run` does first.
  void choose_lane();
  void run(const RunOptions& options);
  const Value& output(size_t index) const;
  TensorView output_view(size_t index) const;
  Value take_output(size_t index);
  void cancel();

 private:
  enum class Activity : uint8_t { idle, busy, cancelled };

  /// A runner, for the engine or for one of its variants.
  struct Lane {
    Engine engine;
    /// The inputs that it takes in place of their defaults.
    std::vector<size_t> overridden{};
    /// The engine behind the runner: after a fallback, a later one in the list of backends.
    const Engine::Impl* in_use = nullptr;
    std::unique_ptr<Runner> runner{};
  };

  bool is_overridable(size_t index) const { return index >= inputs_.size(); }
  const TensorInfo& settable_input(size_t index) const;
  const Value& output_anywhere(size_t index) const;
  void check_device(Device device, std::string_view role, const TensorInfo& info) const;
  bool uses_device_memory() const;
  void use(const Engine::Impl& engine);
  void give_bindings();
  void leave_out_optional_inputs();
  void check_bindings();
  void prepare_for_profile();

  Engine engine_;
  RunnerOptions runner_options_;
  /// Outlives the runners, so that random nodes do not repeat their draws after a change of runner.
  std::shared_ptr<Seeds> seeds_;
  Overrides overrides_;
  Lane lane_;
  /// The one used before, so that runs which take turns at overriding need not bind again.
  std::optional<Lane> parked_lane_;
  size_t threads_ = 0;
  CarriedState state_;
  /// An input that is not a tensor has an empty view.
  std::vector<std::optional<TensorView>> inputs_;
  /// Those that are kept alive, for the runner that a fallback makes.
  std::vector<std::optional<Value>> values_;
  /// Empty where the runner's own memory is used.
  std::vector<std::span<const std::byte>> buffers_;
  std::vector<Device> buffer_devices_;
  bool has_outputs_ = false;
  std::atomic<Activity> activity_ = Activity::idle;
};

}  // namespace planish
