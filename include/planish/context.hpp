#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "planish/host.hpp"
#include "planish/value.hpp"

namespace planish {

class Engine;

/// A named input: a view, which is borrowed for the call, or a value of any kind.
struct Input {
  Input(std::string input_name, const TensorView& input_view);
  Input(std::string input_name, Value input_value);

  std::string name;
  Value value;
};

/// Named values that the caller owns, in the model's order.
class Outputs {
 public:
  using Entry = std::pair<std::string, Value>;

  Outputs() = default;
  explicit Outputs(std::vector<Entry> entries) : entries_(std::move(entries)) {}

  /// These throw `invalid_input` if there is no such value, or if it is not a tensor.
  const Tensor& operator[](std::string_view name) const { return value(name).tensor(); }
  const Tensor& operator[](size_t position) const { return value(position).tensor(); }
  /// For values of any kind.
  const Value& value(std::string_view name) const;
  const Value& value(size_t position) const;

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

struct ContextOptions {
  /// 0: the cores available, or the executor's concurrency. Results do not depend on it.
  size_t threads = 0;
  /// Inputs that the context keeps from run to run, each with the output that gives its next value. Neither
  /// is then passed to `run` or returned by it.
  std::map<std::string, std::string> state{};
  /// Makes random operators give the same series of draws in every context with this seed.
  std::optional<uint64_t> seed{};
  /// The host's job system, which must outlive the context.
  Executor* executor = nullptr;
  /// The source of working memory and outputs, which must outlive them.
  Allocator* allocator = nullptr;
  /// For a GPU engine, the caller's `cudaStream_t`. Work is queued on it, and a run whose outputs all go to
  /// device memory returns without waiting. Null: a stream of the context's own.
  void* stream = nullptr;
  /// How the CPU stores a decoder's float32 keys and values, when they are state: float32, float16 or int8.
  /// The smaller ones save memory and time on long texts, and change the results.
  DType kv_cache_type = DType::float32;
};

struct RunOptions {
  /// Seconds after which the run stops with `ErrorCode::timeout`.
  std::optional<double> timeout{};
  /// Called now and then during a long run, on the caller's thread. What it throws stops the run.
  std::function<void()> poll{};
  /// A request to stop ends the run with `ErrorCode::cancelled`, even if it has not begun.
  std::stop_token stop{};
  /// For an engine's own runs; a context has its threads already. 0: a share of the cores.
  size_t threads = 0;
};

/// Applies the limits to all of Planish's work that `work` does on this thread, such as `build`, `verify` or
/// `quantize`. The exception that stops it is of no public type until it leaves this call, so `work` must let
/// it pass.
void with_limits(const RunOptions& options, const std::function<void()>& work);

/// The working memory and state for running an engine, which it keeps alive. It has one caller at a time, on
/// any thread: a second gets `context_busy`. A call that throws leaves it usable, and its state as it was.
///
/// Indices are those of `Engine::input_index` and `Engine::output_index`.
class Context {
 public:
  class Impl;
  explicit Context(const Engine& engine, const ContextOptions& options = {});
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  const Engine& engine() const;
  size_t threads() const;
  /// Working memory now held.
  size_t workspace_bytes() const;

  /// Takes every input that is neither optional nor state, and forgets them afterwards.
  Outputs run(const std::vector<Input>& inputs, const RunOptions& options = {});

  /// Borrows the memory until the input is set again. It must be aligned for its element type. A GPU engine
  /// takes views of its device's memory too.
  void set_input(size_t index, const TensorView& view);
  /// Keeps the value alive; the way to pass sequences, maps and absent optionals. None gives an
  /// overridable input its default again.
  void set_input(size_t index, Value value);
  /// Has a numeric output written here from now on; null restores the context's own memory. It must not
  /// overlap an input or another output. A run whose output does not fit throws `invalid_input`.
  /// In a GPU's memory, it is read back by `output` alone.
  void set_output(size_t index, void* memory, size_t capacity_bytes, Device device = Device::cpu);
  /// Forgets what `set_input` and `set_output` were given.
  void clear();

  /// Runs on the inputs that were set. At shapes that it has met it allocates nothing, unless a size depends
  /// on data or a step runs on a reference kernel.
  void run();
  /// The same, within limits.
  void run_with(const RunOptions& options);

  /// A tensor output of the last run, with its actual shape. Valid until the next run.
  TensorView output(size_t index) const;
  /// An output of any kind, valid for as long.
  const Value& output_value(size_t index) const;
  /// An output that the caller owns, without a copy where none is needed.
  Value take_output(size_t index);

  /// Does ahead of time what the first run at these input shapes would have to: picks kernels and takes
  /// memory. Inputs whose shape is fixed may be left out. Inputs must be set afterwards.
  void prepare(const std::map<std::string, Shape>& shapes = {});

  /// Stops the run in progress, if there is one, with `ErrorCode::cancelled`. Any thread may call it.
  void cancel();

  /// Copies of the state, under the names of its inputs.
  Outputs get_state() const;
  /// Copies these values into the state, and keeps the rest.
  void set_state(const std::vector<Input>& values);
  /// Keeps the first `length` positions along an axis of one state, to take back a decoder's last tokens.
  void truncate_state(std::string_view name, int64_t axis, int64_t length);
  /// The next run starts from zeros, as the first does. An axis that is not fixed takes its size from an axis
  /// of the same name in the other inputs (a batch), or else is empty (a cache's length).
  void reset_state();

  /// For Planish's own use.
  Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace planish
