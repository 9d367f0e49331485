#pragma once

#include <bitset>

#include "planish/engine.hpp"
#include "runtime/runner.hpp"
#include "runtime/state/kv_cache.hpp"

namespace planish {

/// The inputs that a context keeps from run to run. A value whose size is steady goes back and forth between
/// two buffers; one that changes size is handed from output to input without a copy; and a
/// decoder's cache grows where it lies. What a device computes stays there.
class CarriedState {
 public:
  /// The first two must outlive it. Throws `invalid_option` for a pair that cannot be.
  CarriedState(const Engine& engine, const std::map<std::string, Tensor>& defaults,
               const std::map<std::string, std::string>& pairs);

  bool has_input(size_t index) const;
  bool has_output(size_t index) const;
  /// For `RunnerOptions::carried`.
  std::vector<std::pair<size_t, size_t>> pairs() const;
  /// The present value of the state that this output feeds; null if it feeds none.
  const Value* fed_by(size_t output_index) const;

  /// Sets the state's inputs. `others` are the rest, from which state that starts afresh takes its sizes.
  void feed(Runner& runner, const std::vector<std::optional<TensorView>>& others);
  /// Takes the next values after a run: all of them, or none if one does not fit its input or was kept for
  /// another batch.
  void advance(Runner& runner, const std::vector<std::optional<TensorView>>& others);

  /// While this is set, runs leave the state as it is.
  void hold(bool is_held) { is_held_ = is_held; }
  /// For a run that refused its inputs: adds which size of a state that started afresh was taken to be 0.
  Error explained(const Error& error) const;

  Outputs get() const;
  void set(const std::vector<Input>& values);
  void truncate(std::string_view name, int64_t axis, int64_t length);
  void reset();

 private:
  struct Slot {
    size_t input = 0;
    size_t output = 0;
    /// Whether the output is sure to have the input's type and shape.
    bool is_fixed = false;
    bool is_afresh = true;
    bool was_handed_over = false;
    /// The axes that had the size of their namesakes among the other inputs, in the run that gave the value.
    std::bitset<kMaxRank> batch_axes{};
    /// With a cache, it has only the type and the shape.
    Value value{};
    std::optional<KvCache> cache{};
    /// Of a cached or remote value, made when it is asked for.
    mutable Value dense{};
    /// The value before, which outputs of the last run may be views of; and then the place for the next.
    Value spare{};
  };

  Slot& slot_named(std::string_view name);
  void feed_cache(Runner& runner, Slot& slot);
  bool is_placeholder(const Slot& slot, const Value& next,
                      const std::vector<std::optional<TensorView>>& others) const;
  /// A copy in the CPU's memory.
  Value dense_copy_of(const Slot& slot) const;
  void check_batch(const Slot& slot, const Value& next,
                   const std::vector<std::optional<TensorView>>& others) const;
  /// The input's default, or else zeros.
  Value initial_value(const Slot& slot, const std::vector<std::optional<TensorView>>& others) const;

  const Engine& engine_;
  const std::map<std::string, Tensor>& defaults_;
  std::vector<Slot> slots_;
  bool is_held_ = false;
  /// Of the remote values. It outlives its runner, so that they can be fetched for the next.
  std::shared_ptr<DeviceQueue> queue_;
};

}  // namespace planish
