#include "runtime/state/carried_state.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/remote.hpp"
#include "base/shape.hpp"
#include "runtime/accelerator.hpp"
#include "runtime/names.hpp"
#include "runtime/signature.hpp"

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

/// A cache of [batch, heads, tokens, size] may give its size in the output alone.
Value zeros(const std::vector<TensorInfo>& infos, size_t index, const TensorInfo& output,
            const Views& others) {
  const TensorInfo& info = infos[index];
  if (info.optional) return {};
  if (info.kind == Kind::sequence || info.kind == Kind::map_sequence) return Value::sequence({});
  if (info.kind != Kind::tensor || !info.shape) {
    fail(ErrorCode::invalid_input, "the state \"{}\" is {}, which has no zero; give it with set_state",
         info.name, info);
  }
  Shape shape;
  const bool are_alike = output.shape && output.shape->size() == info.shape->size();
  for (const Dimension& dim : *info.shape) {
    const int64_t size = dim.is_fixed() ? dim.size : size_named(dim.symbol, infos, others);
    const bool is_head_size = are_alike && !dim.is_fixed() && size == 0 && info.shape->size() == 4 &&
                              shape.size() == 3 && shape[2] == 0;
    shape.push_back(is_head_size ? std::max<int64_t>(output.shape->back().size, 0) : size);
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

/// A branch that ignores a cache gives a tensor to replace it.
bool lies_in(const std::optional<KvCache>& cache, const Value& next) {
  return cache && next.is_tensor() && next.tensor().owner() == cache->paged().owner();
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

Value CarriedState::initial_value(const Slot& slot, const Views& others) const {
  const auto found = defaults_.find(engine_.inputs()[slot.input].name);
  return found != defaults_.end()
             ? found->second.clone()
             : zeros(engine_.inputs(), slot.input, engine_.outputs()[slot.output], others);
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
  if (slot.cache) return slot.cache->dense();
  if (!is_remote(slot.value)) return deep_copy(slot.value);
  const Tensor& remote = slot.value.tensor();
  Tensor copy(remote.dtype(), remote.shape());
  queue_->fetch(Download{copy.raw(), remote.owner().get(), copy.byte_size()});
  return copy;
}

const Value* CarriedState::fed_by(size_t output_index) const {
  const auto slot = std::ranges::find(slots_, output_index, &Slot::output);
  if (slot == slots_.end()) return nullptr;
  if (!slot->cache && !is_remote(slot->value)) return &slot->value;
  if (slot->dense.is_none()) slot->dense = dense_copy_of(*slot);
  return &slot->dense;
}

void CarriedState::feed_cache(Runner& runner, Slot& slot) {
  if (!slot.cache) {
    const Tensor dense = is_remote(slot.value) ? dense_copy_of(slot).tensor() : slot.value.tensor();
    slot.cache = KvCache(dense, runner.cache_type(slot.input), runner.workspace(), runner.device_queue());
    slot.value = Tensor(dense.dtype(), dense.shape(), nullptr, nullptr);
    slot.spare = {};
  }
  runner.set_cache(slot.input, *slot.cache);
}

void CarriedState::feed(Runner& runner, const Views& others) {
  for (Slot& slot : slots_) {
    if (slot.is_afresh) {
      slot.value = initial_value(slot, others);
      slot.cache.reset();
    }
    if (is_remote(slot.value) && queue_ != runner.device_queue()) slot.value = dense_copy_of(slot);
    slot.dense = {};
    const bool is_cached = runner.cache_type(slot.input) != DType::undefined;
    if (slot.cache && (!is_cached || slot.cache->queue() != runner.device_queue().get())) {
      slot.value = slot.cache->dense();
      slot.cache.reset();
    }
    if (is_cached) {
      feed_cache(runner, slot);
      continue;
    }
    if (slot.was_handed_over) slot.spare = {};
    if (slot.value.is_tensor() && !slot.was_handed_over && !is_remote(slot.value)) {
      runner.set_input(slot.input, slot.value.tensor().view());
    } else {
      runner.set_input(slot.input, slot.value);
    }
    if (!slot.is_fixed || runner.device_queue()) continue;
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

/// A merged decoder has an output for its encoder's cache in both branches. The one that does not compute it
/// gives a tensor with no batch, which cannot be the state of inputs that have one.
bool CarriedState::is_placeholder(const Slot& slot, const Value& next, const Views& others) const {
  const TensorInfo& info = engine_.inputs()[slot.input];
  return next.is_tensor() && next.tensor().rank() == 4 && next.tensor().dim(0) == 0 &&
         slot.value.is_tensor() && info.shape && info.shape->size() == 4 &&
         (info.shape->front().size > 0 ||
          size_named(info.shape->front().symbol, engine_.inputs(), others) == slot.value.tensor().dim(0)) &&
         slot.value.tensor().dim(0) > 0;
}

Error CarriedState::explained(const Error& error) const {
  std::vector<Diagnostic> diagnostics = error.diagnostics();
  for (const Slot& slot : slots_) {
    const TensorInfo& info = engine_.inputs()[slot.input];
    if (!slot.is_afresh || !slot.value.is_tensor() || !info.shape || slot.value.tensor().size() > 0) continue;
    std::vector<std::string> axes;
    for (size_t axis = 0; axis < info.shape->size(); ++axis) {
      const Dimension& dim = (*info.shape)[axis];
      if (slot.value.tensor().shape()[axis] == 0)
        axes.push_back(dim.symbol.empty() ? text("axis {}", axis) : text("axis {} ({})", axis, dim.symbol));
    }
    // A cache is meant to start with no tokens.
    if (axes.size() == 1 && info.shape->size() > 2 && slot.value.tensor().dim(-2) == 0) continue;
    diagnostics.front().message +=
        text("; the state \"{}\" started empty along {}, and set_state can give it another size", info.name,
             fmt::join(axes, " and "));
    break;
  }
  return Error(std::move(diagnostics));
}

void CarriedState::advance(Runner& runner, const Views& others) {
  if (is_held_) return;
  for (Slot& slot : slots_) {
    const Value& next = runner.output(slot.output);
    if (is_placeholder(slot, next, others)) continue;
    check_batch(slot, next, others);
    slot.was_handed_over = is_remote(next) || !alike(next, slot.value);
    if (lies_in(slot.cache, next) || is_remote(next)) {
      check_input_type(engine_.inputs()[slot.input], next.tensor().dtype(), next.tensor().shape());
      if (!slot.cache) slot.spare = next;
    } else if (slot.was_handed_over) {
      check_input(engine_.inputs()[slot.input], next);
      slot.spare = runner.take_output(slot.output);
    } else if (Tensor& spare = shaped_like(slot.spare, next); spare.raw() != next.tensor().raw()) {
      copy_elements(spare.dtype(), next.tensor().raw(), spare.raw(), spare.size());
    }
  }
  for (Slot& slot : slots_) {
    const Value& next = runner.output(slot.output);
    if (lies_in(slot.cache, next)) {
      slot.cache->resize(next.tensor().dim(-2));
      slot.value.tensor().assign(next.tensor().dtype(), next.tensor().shape(), nullptr, nullptr);
    } else if (!is_placeholder(slot, next, others)) {
      slot.cache.reset();
      std::swap(slot.value, slot.spare);
    }
    slot.is_afresh = false;
    slot.batch_axes = axes_sized_like_namesakes(engine_.inputs(), slot.input, slot.value, others);
  }
}

Outputs CarriedState::get() const {
  const auto copy_of = [&](const Slot& slot) -> Value {
    return slot.is_afresh ? initial_value(slot, {}) : dense_copy_of(slot);
  };
  std::vector<Outputs::Entry> entries;
  entries.reserve(slots_.size());
  for (const Slot& slot : slots_) entries.emplace_back(engine_.inputs()[slot.input].name, copy_of(slot));
  return Outputs(std::move(entries));
}

CarriedState::Slot& CarriedState::slot_named(std::string_view name) {
  const auto slot = std::ranges::find(slots_, engine_.input_index(name), &Slot::input);
  if (slot == slots_.end()) fail(ErrorCode::invalid_input, "the input \"{}\" is not part of the state", name);
  return *slot;
}

void CarriedState::set(const std::vector<Input>& values) {
  std::vector<std::pair<Slot*, Value>> changes;
  for (const auto& [name, value] : values) {
    Slot& slot = slot_named(name);
    check_input(engine_.inputs()[slot.input], value);
    changes.emplace_back(&slot, deep_copy(value));
  }
  for (auto& [slot, value] : changes) {
    slot->cache.reset();
    slot->value = std::move(value);
    slot->dense = {};
    slot->is_afresh = false;
    slot->batch_axes.reset();
  }
}

void CarriedState::truncate(std::string_view name, int64_t axis, int64_t length) {
  Slot& slot = slot_named(name);
  const Value held = slot.is_afresh ? initial_value(slot, {}) : slot.value;
  const int64_t rank = held.is_tensor() ? std::ssize(held.tensor().shape()) : 0;
  if (axis < -rank || axis >= rank)
    fail(ErrorCode::invalid_input, "the state \"{}\" has no axis {}", name, axis);
  Shape shape = held.tensor().shape();
  const int64_t size = std::exchange(shape[normalise_axis(axis, rank)], length);
  if (length < 0 || length > size) {
    fail(ErrorCode::invalid_input, "the state \"{}\" has {} positions along axis {}, so it cannot keep {}",
         name, size, axis, length);
  }
  if (length == size) return;
  check_input_type(engine_.inputs()[slot.input], held.tensor().dtype(), shape);
  if (slot.cache && !slot.is_afresh && (axis == -2 || axis == rank - 2)) {
    slot.cache->resize(length);
    slot.value.tensor().assign(held.tensor().dtype(), shape, nullptr, nullptr);
    slot.dense = {};
    return;
  }
  const Tensor whole = slot.is_afresh ? held.tensor() : dense_copy_of(slot).tensor();
  Tensor kept(whole.dtype(), shape);
  strided_copy(whole.dtype(), shape, whole.raw(), strides_of(whole.shape()), kept.raw(), strides_of(shape));
  set({{std::string(name), Value(kept)}});
}

void CarriedState::reset() {
  for (Slot& slot : slots_) slot.is_afresh = true;
}

}  // namespace planish
