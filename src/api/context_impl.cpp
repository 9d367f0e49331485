#include "api/context_impl.hpp"

#include <algorithm>
#include <utility>

#include "base/cancellation.hpp"
#include "base/log.hpp"
#include "compiler/engine_impl.hpp"
#include "compiler/self_check.hpp"
#include "ops/evaluate.hpp"
#include "runtime/signature.hpp"

namespace planish {
namespace {

const TensorInfo& info_at(const std::vector<TensorInfo>& infos, size_t index, std::string_view role) {
  if (index >= infos.size()) {
    fail(ErrorCode::invalid_input, "there is no {} {}; the model has {}", role, index, infos.size());
  }
  return infos[index];
}

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

std::span<const std::byte> bytes_at(const void* memory, size_t size) {
  return {static_cast<const std::byte*>(memory), size};
}

}  // namespace

Context::Impl::Turn::Turn(Impl& context) : context_(context) {
  Activity expected = Activity::idle;
  if (!context.activity_.compare_exchange_strong(expected, Activity::busy, std::memory_order_acquire)) {
    fail(ErrorCode::context_busy,
         "the context is in use; give each thread its own, or call the engine's run");
  }
}

Context::Impl::Impl(Engine engine, const ContextOptions& options)
    : engine_(std::move(engine)),
      runner_options_{.threads = options.threads,
                      .executor = options.executor,
                      .allocator = options.allocator,
                      .workspace = engine_.options().workspace,
                      .seed = options.seed,
                      .stream = options.stream,
                      .cache_type = options.kv_cache_type},
      seeds_(std::make_shared<Seeds>(options.seed)),
      overrides_(engine_, options.state),
      lane_{overrides_.base().engine},
      state_(overrides_.base().engine, overrides_.base().defaults, options.state),
      inputs_(engine_.inputs().size()),
      values_(inputs_.size()),
      buffers_(engine_.outputs().size()),
      buffer_devices_(buffers_.size()) {
  if (const DType type = options.kv_cache_type;
      type != DType::float32 && type != DType::float16 && type != DType::int8)
    fail(ErrorCode::invalid_option, "kv_cache_type must be float32, float16 or int8, not {}", type);
  runner_options_.carried = state_.pairs();
  Fallback::run(lane_.engine.impl(), [this](const Engine::Impl& current) { use(current); });
  threads_ = lane_.runner->threads();
  prepare_for_profile();
}

bool Context::Impl::uses_device_memory() const {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].data() != nullptr && buffer_devices_[i] != Device::cpu) return true;
  }
  const auto is_remote = [](const std::optional<TensorView>& view) {
    return view && view->device() != Device::cpu;
  };
  return std::ranges::any_of(inputs_, is_remote) ||
         std::ranges::any_of(overrides_.entries(), is_remote, &Overrides::Entry::view);
}

/// Makes a runner for this engine if there is none yet, and sets the inputs and buffers that the previous
/// runner had.
void Context::Impl::use(const Engine::Impl& engine) {
  if (&engine == lane_.in_use) return;
  if (engine.plan->accelerator() == nullptr && uses_device_memory()) {
    fail(ErrorCode::run_failed, "inputs or outputs are in the device's memory, which {} cannot reach",
         engine.backend);
  }
  lane_.runner = std::make_unique<Runner>(engine.plan_for(runner_options_.threads), runner_options_);
  lane_.in_use = &engine;
  lane_.runner->share_seeds(seeds_);
  give_bindings();
}

void Context::Impl::give_bindings() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i]) continue;
    if (values_[i]) {
      lane_.runner->set_input(i, *values_[i]);
    } else {
      lane_.runner->set_input(i, *inputs_[i]);
    }
  }
  for (size_t i = 0; i < buffers_.size(); ++i) {
    lane_.runner->set_output(i, const_cast<std::byte*>(buffers_[i].data()), buffers_[i].size(),
                             buffer_devices_[i]);
  }
}

void Context::Impl::choose_lane() {
  if (overrides_.has_indices(lane_.overridden)) return;
  if (!parked_lane_ || !overrides_.has_indices(parked_lane_->overridden)) {
    parked_lane_ = Lane{overrides_.variant(), overrides_.indices()};
  }
  std::swap(lane_, *parked_lane_);
  try {
    Fallback::run(lane_.engine.impl(), [this](const Engine::Impl& current) { use(current); });
    give_bindings();
  } catch (...) {
    std::swap(lane_, *parked_lane_);
    throw;
  }
}

/// Takes the memory for the largest shapes now, so that no run within the profile has to.
void Context::Impl::prepare_for_profile() {
  std::map<std::string, Shape> largest;
  for (const auto& [name, shapes] : engine_.options().shapes) {
    if (shapes.size() > 1) largest[name] = shapes.back();
  }
  if (largest.empty()) return;
  try {
    prepare(largest);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::workspace_exceeded || error.code() == ErrorCode::out_of_memory) throw;
    // Some inputs may lack a profile, and the largest shapes of the others need not go together.
    log_message(Severity::debug, "memory is not sized by the shape profile: {}", error.what());
  }
}

const TensorInfo& Context::Impl::settable_input(size_t index) const {
  const TensorInfo& info = engine_.input(index);
  if (is_overridable(index) ? overrides_.is_state(index) : state_.has_input(index)) {
    fail(ErrorCode::invalid_input, "input \"{}\" is kept by the context; give it with set_state", info.name);
  }
  return info;
}

void Context::Impl::check_device(Device device, std::string_view role, const TensorInfo& info) const {
  if (device == Device::cpu || (lane_.in_use->plan->accelerator() != nullptr && info.dtype != DType::string))
    return;
  fail(ErrorCode::invalid_input, "{} \"{}\" is not in the CPU's memory, where this {} engine needs it", role,
       info.name, lane_.in_use->backend);
}

void Context::Impl::set_input(size_t index, const TensorView& view) {
  const TensorInfo& info = settable_input(index);
  check_device(view.device(), "input", info);
  check_input_type(info, view.dtype(), view.shape());
  check_memory("input", info.name, view.dtype(), view.raw(), view.byte_size());
  if (is_overridable(index)) return overrides_.set(index, view);
  lane_.runner->set_input(index, view);
  values_[index].reset();
  inputs_[index] = view;
}

void Context::Impl::set_input(size_t index, Value value) {
  const TensorInfo& info = settable_input(index);
  if (is_overridable(index) && value.is_none()) return overrides_.unset(index);
  check_input(info, value);
  const TensorView view = value.is_tensor() ? value.tensor().view() : TensorView();
  if (is_overridable(index)) return overrides_.set(index, view, std::move(value));
  if (value.is_tensor() && !value.tensor().owner()) {
    lane_.runner->set_input(index, view);
    values_[index].reset();
  } else {
    lane_.runner->set_input(index, value);
    values_[index] = std::move(value);
  }
  inputs_[index] = view;
}

void Context::Impl::set_output(size_t index, void* memory, size_t capacity_bytes, Device device) {
  const TensorInfo& info = info_at(engine_.outputs(), index, "output");
  if (state_.has_output(index)) {
    fail(ErrorCode::invalid_input, "output \"{}\" is kept by the context; read it with get_state", info.name);
  }
  if (memory != nullptr) {
    if (info.kind != TensorInfo::Kind::tensor || info.dtype == DType::string) {
      fail(ErrorCode::invalid_input, "output \"{}\" is {}, which cannot go in a buffer", info.name, info);
    }
    check_device(device, "output", info);
    check_memory("output", info.name, info.dtype, memory, capacity_bytes);
  }
  lane_.runner->set_output(index, memory, capacity_bytes, device);
  buffer_devices_[index] = device;
  buffers_[index] = bytes_at(memory, memory == nullptr ? 0 : capacity_bytes);
}

void Context::Impl::clear() {
  overrides_.clear();
  for (std::optional<TensorView>& input : inputs_) input.reset();
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (std::exchange(buffers_[i], {}).data() != nullptr) lane_.runner->set_output(i, nullptr, 0);
  }
}

void Context::Impl::prepare(const std::map<std::string, Shape>& shapes) {
  for (const auto& [name, shape] : shapes) engine_.input_index(name);
  has_outputs_ = false;
  for (std::optional<TensorView>& input : inputs_) input.reset();
  overrides_.clear();

  std::vector<std::optional<TensorView>> views(inputs_.size());
  for (size_t i = 0; i < views.size(); ++i) {
    const TensorInfo& info = engine_.inputs()[i];
    const auto given = shapes.find(info.name);
    if (const std::optional<Shape> shape = given != shapes.end() ? given->second : fixed_shape(info)) {
      check_input_type(info, info.dtype, *shape);
      views[i].emplace(nullptr, info.dtype, *shape);
    } else if (!info.optional && !state_.has_input(i)) {
      fail(ErrorCode::invalid_input, "input \"{}\" is {}, so its shape must be given", info.name, info);
    }
  }
  try {
    for (const auto& [name, shape] : shapes) {
      const size_t index = engine_.input_index(name);
      if (!is_overridable(index) || overrides_.is_state(index)) continue;
      const TensorInfo& info = engine_.input(index);
      check_input_type(info, info.dtype, shape);
      overrides_.set(index, TensorView(nullptr, info.dtype, shape));
    }
    choose_lane();
    Fallback::run(lane_.engine.impl(), [&](const Engine::Impl& current) {
      use(current);
      leave_out_optional_inputs();
      overrides_.feed(*lane_.runner);
      state_.feed(*lane_.runner, views);
      for (size_t i = 0; i < views.size(); ++i) {
        if (views[i]) lane_.runner->set_input(i, *views[i]);
      }
      lane_.runner->prepare();
    });
  } catch (...) {
    overrides_.clear();
    throw;
  }
  // The overrides that were set for preparing have no memory behind them, so a real run must not see them.
  overrides_.clear();
}

void Context::Impl::leave_out_optional_inputs() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i] && !state_.has_input(i) && engine_.inputs()[i].optional)
      lane_.runner->set_input(i, Value());
  }
}

void Context::Impl::check_bindings() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] || state_.has_input(i)) continue;
    const TensorInfo& info = engine_.inputs()[i];
    if (!info.optional) fail(ErrorCode::invalid_input, "input \"{}\" is missing; it is {}", info.name, info);
  }
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].empty()) continue;
    const auto check_apart = [&](std::span<const std::byte> other, const TensorInfo& info) {
      if (!overlap(buffers_[i], other)) return;
      fail(ErrorCode::invalid_input, "the buffer for output \"{}\" overlaps \"{}\"",
           engine_.outputs()[i].name, info.name);
    };
    for (size_t j = 0; j < i; ++j) check_apart(buffers_[j], engine_.outputs()[j]);
    for (size_t j = 0; j < inputs_.size(); ++j) {
      if (inputs_[j]) check_apart(bytes_at(inputs_[j]->raw(), inputs_[j]->byte_size()), engine_.inputs()[j]);
    }
    for (const auto& [index, view, owner] : overrides_.entries()) {
      check_apart(bytes_at(view.raw(), view.byte_size()), engine_.input(index));
    }
  }
}

void Context::Impl::run(const RunOptions& options) {
  RunLimits limits(options);
  check_bindings();
  has_outputs_ = false;
  const auto check = [&] {
    if (activity_.load(std::memory_order_relaxed) == Activity::cancelled)
      fail(ErrorCode::cancelled, "the run was cancelled");
    limits.check();
  };
  cancellable(check, [this] {
    choose_lane();
    Fallback::run(lane_.engine.impl(), [this](const Engine::Impl& current) {
      use(current);
      leave_out_optional_inputs();
      overrides_.feed(*lane_.runner);
      state_.feed(*lane_.runner, inputs_);
      if (current.pending_check) finish_check(*current.pending_check, *lane_.runner, runner_options_);
      try {
        lane_.runner->run();
      } catch (const Error& error) {
        if (error.code() != ErrorCode::invalid_input) throw;
        throw state_.explained(error);
      }
      state_.advance(*lane_.runner, inputs_);
    });
  });
  has_outputs_ = true;
}

void Context::Impl::cancel() {
  Activity expected = Activity::busy;
  activity_.compare_exchange_strong(expected, Activity::cancelled, std::memory_order_relaxed);
}

const Value& Context::Impl::output_anywhere(size_t index) const {
  const TensorInfo& info = info_at(engine_.outputs(), index, "output");
  if (!has_outputs_)
    fail(ErrorCode::invalid_input, "output \"{}\" needs a run that succeeds first", info.name);
  const Value* kept = state_.fed_by(index);
  return kept != nullptr ? *kept : lane_.runner->output(index);
}

const Value& Context::Impl::output(size_t index) const {
  const Value& value = output_anywhere(index);
  if (lane_.runner->output_device(index) != Device::cpu) {
    fail(ErrorCode::invalid_input, "output \"{}\" is in the device's memory, so there is only a view of it",
         engine_.outputs()[index].name);
  }
  return value;
}

TensorView Context::Impl::output_view(size_t index) const {
  const Value& value = output_anywhere(index);
  if (!value.is_tensor()) {
    fail(ErrorCode::invalid_input, "output \"{}\" is {}; read it with output_value",
         engine_.outputs()[index].name, value.kind());
  }
  const Tensor& tensor = value.tensor();
  return {tensor.raw(), tensor.dtype(), tensor.shape(), lane_.runner->output_device(index)};
}

Value Context::Impl::take_output(size_t index) {
  const Value& value = output(index);
  return state_.has_output(index) ? deep_copy(value) : lane_.runner->take_output(index);
}

}  // namespace planish
