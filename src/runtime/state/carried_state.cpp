#include "runtime/state/carried_state.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/remote.hpp"
#include "runtime/accelerator.hpp"
#include "runtime/names.hpp"
#include "runtime/signature.hpp"
#include "runtime/state/kv_cache.hpp"

namespace planish {
namespace {

using Kind = TensorInfo::Kind;
using Views = std::vector<std::optional<TensorView>>;

bool can_feed(const TensorInfo& output, const TensorInfo& input) {
  if (output.kind == Kind::unknown || input.kind == Kind::unknown) return true;
  if (output.kind != input.kind) return false;
  if (output.dtype != input.dtype && output.dtype != DType::undefined) return false;
  const auto may_match = [](const Dimension& a, const Dimension& b) {
    return !a.is_fixed() || !b.is_fixed() || a.size == b.size;
  };
  return input.kind != Kind::tensor || !input.shape || !output.shape ||
         std::ranges::equal(*input.shape, *output.shape, may_match);
}

/// The size of the first axis with this name among the inputs that are there, or else 0.
int64_t size_named(const std::string& symbol, const std::vector<TensorInfo>& infos, const Views& views) {
  for (size_t i = 0; i < views.size() && !symbol.empty(); ++i) {
    if (!views[i] || !infos[i].shape) continue;
    const auto axis = std::ranges::find(*infos[i].shape, symbol, &Dimension::symbol);
    if (axis != infos[i].shape->end()) return views[i]->shape()[axis - infos[i].shape->begin()];
  }
  return 0;
}

Value zeros(const std::vector<TensorInfo>& infos, size_t index, const Views& others) {
  const TensorInfo& info = infos[index];
  if (info.optional) return {};
  if (info.kind == Kind::sequence || info.kind == Kind::map_sequence) return Value::sequence({});
  if (info.kind != Kind::tensor || !info.shape) {
    fail(ErrorCode::invalid_input, "the state \"{}\" is {}, which has no zero; give it with set_state",
         info.name, info);
  }
  Shape shape;
  for (const Dimension& dim : *info.shape) {
    shape.push_back(dim.is_fixed() ? dim.size : size_named(dim.symbol, infos, others));
  }
  return Tensor::zeros(info.dtype, std::move(shape));
}

std::bitset<kMaxRank> axes_sized_like_namesakes(const std::vector<TensorInfo>& infos, size_t index,
                                                const Value& value, const Views& others) {
  std::bitset<kMaxRank> axes;
  if (!infos[index].shape || !value.is_tensor()) return axes;
  for (size_t axis = 0; axis < value.tensor().rank(); ++axis) {
    const int64_t size = value.tensor().shape()[axis];
    axes[axis] = size > 0 && size == size_named((*infos[index].shape)[axis].symbol, infos, others);
  }
  return axes;
}

bool alike(const Value& a, const Value& b) {
  return a.is_tensor() && b.is_tensor() && a.tensor().dtype() == b.tensor().dtype() &&
         a.tensor().shape() == b.tensor().shape();
}

/// Makes `spare` a tensor of the type and shape of `value`, if it is not one already.
Tensor& shaped_like(Value& spare, const Value& value) {
  if (!alike(spare, value) || is_remote(spare))
    spare = Tensor(value.tensor().dtype(), value.tensor().shape());
  return spare.tensor();
}

}  // namespace

CarriedState::CarriedState(const Engine& engine, const std::map<std::string, Tensor>& defaults,
                           const std::map<std::string, std::string>& pairs)
    : engine_(engine), defaults_(defaults) {
  for (const auto& [input_name, output_name] : pairs) {
    Slot slot{.input = index_of(engine.inputs(), input_name, "input", ErrorCode::invalid_option),
              .output = index_of(engine.outputs(), output_name, "output", ErrorCode::invalid_option)};
    const TensorInfo& input = engine.inputs()[slot.input];
    const TensorInfo& output = engine.outputs()[slot.output];
    if (!can_feed(output, input)) {
      fail(ErrorCode::invalid_option,
           "the output \"{}\" is {}, so it cannot be the state \"{}\", which is {}", output.name, output,
           input.name, input);
    }
    if (has_output(slot.output)) {
      fail(ErrorCode::invalid_option, "the output \"{}\" is given for two states", output.name);
    }
    slot.is_fixed = fixed_shape(input) && fixed_shape(output) && !input.optional && !output.optional &&
                    input.dtype == output.dtype && input.dtype != DType::string;
    slots_.push_back(slot);
  }
  std::ranges::sort(slots_, {}, &Slot::input);
}

Value CarriedState::initial_value(size_t input, const Views& others) const {
  const auto found = defaults_.find(engine_.inputs()[input].name);
  return found != defaults_.end() ? found->second.clone() : zeros(engine_.inputs(), input, others);
}

bool CarriedState::has_input(size_t index) const {
  return std::ranges::find(slots_, index, &Slot::input) != slots_.end();
}

bool CarriedState::has_output(size_t index) const {
  return std::ranges::find(slots_, index, &Slot::output) != slots_.end();
}

std::vector<std::pair<size_t, size_t>> CarriedState::pairs() const {
  std::vector<std::pair<size_t, size_t>> indices;
  for (const Slot& slot : slots_) indices.emplace_back(slot.input, slot.output);
  return indices;
}

Value CarriedState::dense_copy_of(const Slot& slot) const {
  if (!is_remote(slot.value))
    return slot.is_preallocated ? dense_copy(slot.value.tensor()) : deep_copy(slot.value);
  const Tensor& remote = slot.value.tensor();
  Tensor copy(remote.dtype(), remote.shape());
  queue_->fetch(Download{copy.raw(), remote.owner().get(), copy.byte_size()});
  return copy;
}

const Value* CarriedState::fed_by(size_t output_index) const {
  const auto slot = std::ranges::find(slots_, output_index, &Slot::output);
  if (slot == slots_.end()) return nullptr;
  if (!slot->is_preallocated && !is_remote(slot->value)) return &slot->value;
  if (slot->dense.is_none()) slot->dense = dense_copy_of(*slot);
  return &slot->dense;
}

void CarriedState::feed(Runner& runner, const Views& others) {
  for (Slot& slot : slots_) {
    if (slot.is_afresh) {
      slot.value = initial_value(slot.input, others);
      slot.is_preallocated = false;
    }
    if (is_remote(slot.value) && queue_ != runner.device_queue()) slot.value = dense_copy_of(slot);
    if (slot.value.is_tensor() && slot.is_preallocated != runner.is_preallocated(slot.input)) {
      slot.value = (slot.is_preallocated ? dense_copy : preallocated_copy)(slot.value.tensor());
      slot.is_preallocated = !slot.is_preallocated;
    }
    slot.dense = {};
    if (slot.was_handed_over) slot.spare = {};
    if (slot.value.is_tensor() && !slot.was_handed_over && !is_remote(slot.value) && !slot.is_preallocated) {
      runner.set_input(slot.input, slot.value.tensor().view());
    } else {
      runner.set_input(slot.input, slot.value);
    }
    if (!slot.is_fixed || slot.is_preallocated || runner.device_queue()) continue;
    Tensor& next = shaped_like(slot.spare, slot.value);
    runner.set_output(slot.output, next.raw(), next.byte_size());
  }
  queue_ = runner.device_queue();
}

/// Operators refuse batches of different sizes, except that they broadcast a batch of 1, which would give one
/// stream's state to others. Names are only hints, and a cache's length may be named like that of the new
/// tokens, so an axis that has grown is no batch.
void CarriedState::check_batch(const Slot& slot, const Value& next, const Views& others) const {
  const TensorInfo& info = engine_.inputs()[slot.input];
  if (!info.shape || !slot.value.is_tensor() || !next.is_tensor() ||
      next.tensor().rank() != info.shape->size())
    return;
  for (size_t axis = 0; axis < info.shape->size(); ++axis) {
    const std::string& name = (*info.shape)[axis].symbol;
    const int64_t kept = slot.value.tensor().shape()[axis],
                  given = size_named(name, engine_.inputs(), others);
    const bool is_broadcast = kept == 1 ? given > 1 : given == 1 && slot.batch_axes[axis] && !slot.is_afresh;
    if (!is_broadcast || next.tensor().shape()[axis] > std::max(kept, given)) continue;
    fail(ErrorCode::invalid_input,
         "the state \"{}\" was kept for {} = {}, but the inputs have {}; start again with reset_state, or "
         "give a state of that size with set_state",
         info.name, name, kept, given);
  }
}

void CarriedState::advance(Runner& runner, const Views& others) {
  for (Slot& slot : slots_) {
    const Value& next = runner.output(slot.output);
    check_batch(slot, next, others);
    slot.was_handed_over = slot.is_preallocated || is_remote(next) || !alike(next, slot.value);
    if (is_remote(next)) {
      check_input_type(engine_.inputs()[slot.input], next.tensor().dtype(), next.tensor().shape());
      slot.spare = next;
    } else if (slot.was_handed_over) {
      check_input(engine_.inputs()[slot.input], next);
      slot.spare = slot.is_preallocated ? next : runner.take_output(slot.output);
    } else if (Tensor& spare = shaped_like(slot.spare, next); spare.raw() != next.tensor().raw()) {
      copy_elements(spare.dtype(), next.tensor().raw(), spare.raw(), spare.size());
    }
  }
  for (Slot& slot : slots_) {
    std::swap(slot.value, slot.spare);
    slot.is_afresh = false;
    slot.batch_axes = axes_sized_like_namesakes(engine_.inputs(), slot.input, slot.value, others);
  }
}

Outputs CarriedState::get() const {
  const auto copy_of = [&](const Slot& slot) -> Value {
    return slot.is_afresh ? initial_value(slot.input, {}) : dense_copy_of(slot);
  };
  std::vector<Outputs::Entry> entries;
  entries.reserve(slots_.size());
  for (const Slot& slot : slots_) entries.emplace_back(engine_.inputs()[slot.input].name, copy_of(slot));
  return Outputs(std::move(entries));
}

void CarriedState::set(const std::vector<Input>& values) {
  std::vector<std::pair<Slot*, Value>> changes;
  for (const auto& [name, value] : values) {
    const auto slot = std::ranges::find(slots_, engine_.input_index(name), &Slot::input);
    if (slot == slots_.end())
      fail(ErrorCode::invalid_input, "the input \"{}\" is not part of the state", name);
    check_input(engine_.inputs()[slot->input], value);
    changes.emplace_back(&*slot, slot->is_preallocated && value.is_tensor()
                                     ? preallocated_copy(value.tensor())
                                     : deep_copy(value));
  }
  for (auto& [slot, value] : changes) {
    slot->is_preallocated = slot->is_preallocated && value.is_tensor();
    slot->value = std::move(value);
    slot->dense = {};
    slot->is_afresh = false;
    slot->batch_axes.reset();
  }
}

void CarriedState::reset() {
  for (Slot& slot : slots_) slot.is_afresh = true;
}

}  // namespace planish
