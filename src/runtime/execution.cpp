#include "runtime/execution.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/cancellation.hpp"
#include "base/poison.hpp"
#include "base/remote.hpp"
#include "ops/deferred.hpp"
#include "runtime/dynamic_frame.hpp"
#include "runtime/state/kv_cache.hpp"

namespace planish {
namespace {

using Clock = std::chrono::steady_clock;

// Enough for the batch sizes of a game, or a server's length buckets; a decoder's shapes never come back
// anyway.
constexpr size_t kMaxBindings = 32;

double seconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

void point_all_at(std::vector<Value>& values, void* const* addresses) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].is_tensor()) values[i].tensor().point_at(addresses[i]);
  }
}

/// While it lives, AddressSanitizer allows only one step's operands and scratch memory in the arena.
class Fence {
 public:
  Fence(const Segment& segment, const Step& step) : segment_(segment) {
    if constexpr (!kPoisons) return;
    poison_slack(segment.linked_arena, step.bound->call.scratch_bytes, segment.arena_bytes);
    const size_t end = step.first_address + step.input_count + step.bound->outputs.size();
    for (const Segment::Link& link : segment.arena_links) {
      if (link.address >= step.first_address && link.address < end)
        unpoison(segment.addresses[link.address], segment.extents[link.address]);
    }
  }
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence() { unpoison(segment_.linked_arena, segment_.arena_bytes); }

 private:
  const Segment& segment_;
};

}  // namespace

std::byte* Resources::arena_of(size_t bytes) {
  if (bytes > arena_bytes) {
    if (!workspace.reclaim(arena, bytes)) {
      arena_bytes = 0;
      arena.reset();
      arena = workspace.take(bytes);
    }
    arena_bytes = bytes;
  }
  return static_cast<std::byte*>(const_cast<void*>(arena.get()));
}

Execution::Execution(std::shared_ptr<const Plan> plan, Resources& resources)
    : plan_(std::move(plan)),
      resources_(resources),
      slots_(graph().values.size()),
      is_computed_(slots_.size()),
      destinations_(slots_.size()),
      departures_(resources.queue ? slots_.size() : 0),
      starts_(graph().nodes.size()),
      memory_(graph()) {
  for (ValueId id = 0; id < slots_.size(); ++id) slots_[id] = graph().fact(id).constant;
  for (const Node& node : graph().nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) is_computed_[id] = true;
    }
  }
}

Segment* Execution::segment_at(size_t first, bool may_read_contents) {
  Start& start = starts_[first];
  if (start.is_dynamic) return nullptr;
  if (start.fetches_small_inputs && may_read_contents) fetch_small_inputs(graph().nodes[first]);
  auto& segments = start.segments;
  auto found = std::ranges::find_if(segments, [&](const auto& segment) {
    const auto has_contents = [](const Segment::Port& port) { return static_cast<bool>(port.contents); };
    return (may_read_contents || std::ranges::none_of(segment->reads, has_contents)) && segment->fits(slots_);
  });
  if (found == segments.end()) {
    std::unique_ptr<Segment> segment = bind_within_cap(first, may_read_contents);
    if (!segment && may_read_contents && fetch_small_inputs(graph().nodes[first])) {
      start.fetches_small_inputs = true;
      segment = bind_within_cap(first, may_read_contents);
    }
    if (!segment) {
      start.is_dynamic = may_read_contents;
      return nullptr;
    }
    if (segments.size() == kMaxBindings) segments.pop_back();
    found = segments.insert(segments.end(), std::move(segment));
  }
  std::rotate(segments.begin(), found, found + 1);
  return segments.front().get();
}

void Execution::open_cached_slot(const Segment::Port& port, const CachedPair& pair) {
  pair.cache->reserve(port.shape.end()[-2], resources_.workspace);
  const Tensor& paged = pair.cache->paged();
  slots_[pair.past].tensor().point_at(paged.raw());
  slots_[port.id].tensor().assign(port.dtype, port.shape, paged.raw(), paged.owner());
}

void Execution::open_slot(const Segment::Port& port) {
  Value& value = slots_[port.id];
  if (!value.is_tensor()) value = Tensor(port.dtype, port.shape, nullptr, nullptr);
  const auto cached = std::ranges::find(memory_.caches, port.id, &CachedPair::present);
  if (cached != memory_.caches.end()) return open_cached_slot(port, *cached);
  Tensor& tensor = value.tensor();
  const std::span<std::byte> destination = destinations_[port.id];
  Workspace& workspace = resources_.workspace;
  if (destination.data() != nullptr && destination.size() >= port.bytes) {
    workspace.give_back(tensor.owner());
    return tensor.assign(port.dtype, port.shape, destination.data(), nullptr);
  }
  Workspace::Block block;
  if (workspace.reclaim(tensor.owner(), port.bytes)) {
    if (tensor.raw() == tensor.owner().get() && tensor.dtype() == port.dtype && tensor.shape() == port.shape)
      return;
    block = tensor.owner();
  } else {
    workspace.give_back(tensor.owner());
    tensor.point_at(nullptr);
    block = workspace.take(port.bytes);
  }
  const void* const data = block.get();
  tensor.assign(port.dtype, port.shape, data, std::move(block));
}

void Execution::link(Segment& segment) {
  std::byte* const arena = resources_.arena_of(segment.arena_bytes);
  if (std::exchange(segment.linked_arena, arena) != arena) {
    for (const Segment::Link& link : segment.arena_links)
      segment.addresses[link.address] = arena + link.offset;
  }
  for (const Segment::Port& port : segment.writes) open_slot(port);
  for (const Segment::Link& link : segment.slot_links) {
    void* const address = static_cast<std::byte*>(slots_[link.slot].tensor().raw()) + link.offset;
    if (std::exchange(segment.addresses[link.address], address) == address || !resources_.queue) continue;
    // Caches are the only slots whose addresses a recording holds.
    if (memory_.is_cached(link.slot)) segment.offload.forget_recordings();
  }
}

void Execution::run_step(Segment& segment, Step& step) {
  void* const* const inputs = &segment.addresses[step.first_address];
  void* const* const outputs = inputs + step.input_count;
  try {
    if (step.device != Device::cpu) return run_on_device(segment, step);
    const Fence fence(segment, step);
    if (step.bound->call.run) {
      auto* const scratch = static_cast<std::byte*>(const_cast<void*>(segment.linked_arena));
      // A copy between devices has no definition.
      const bool is_random = step.node->def != nullptr && step.node->def->is_random;
      return step.bound->call.run(
          {inputs, outputs, scratch, &resources_.workers, is_random ? next_seed(*step.node) : 0});
    }
    for (size_t i = 0; i < step.reference_outputs.size(); ++i) {
      if (step.node->outputs[i] == kNoValue) step.reference_outputs[i] = {};
    }
    point_all_at(step.reference_inputs, inputs);
    point_all_at(step.reference_outputs, outputs);
    run_reference(*step.node, step.reference_inputs, step.bound->outputs, step.reference_outputs, *this);
  } catch (const Error& error) {
    throw run_error(*step.node, error);
  }
}

void Execution::run_segment(Segment& segment) {
  if (resources_.queue) send_inputs(segment);
  link(segment);
  for (Step& step : segment.steps) {
    check_cancelled();
    if (resources_.report == nullptr) {
      run_step(segment, step);
      continue;
    }
    const Clock::time_point start = Clock::now();
    run_step(segment, step);
    const Call& call = step.bound->call;
    report({step.node, call.latest_kernel ? call.latest_kernel() : call.kernel, !call.run, call.flops,
            static_cast<double>(step.bytes_touched)},
           start);
    resources_.report->back().device = step.device;
    for (const Fact& fact : step.bound->outputs) {
      if (fact.is_concrete()) resources_.report->back().output_shapes.push_back(to_shape(*fact.shape));
    }
  }
  for (const Segment::Copy& copy : segment.copies) {
    void* const* const ends = &segment.addresses[copy.first_address];
    if (copy.bytes > 0) std::memcpy(ends[1], ends[0], copy.bytes);
  }
  if (resources_.queue) collect_results(segment);
  for (const Segment::Port& port : segment.reads) release_if_done(port.id, segment.end);
}

void Execution::run_dynamic(size_t index) {
  check_cancelled();
  const Node& node = graph().nodes[index];
  const Clock::time_point start = resources_.report != nullptr ? Clock::now() : Clock::time_point();
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId id = node.inputs[i];
    if (id != kNoValue && is_remote(slots_[id]) && !(node.def->hands_on && node.def->hands_on(node, i)))
      fetch(id);
  }
  for (const ValueId id : node.outputs) {
    if (id != kNoValue) release(id);
  }
  DynamicFrame frame(node, slots_, resources_.workspace, resources_.workers);
  const DynamicCall call =
      plan_->backend() != nullptr ? plan_->backend()->dynamic_call(frame) : DynamicCall();
  try {
    if (call.run != nullptr) {
      check_new_inputs(index);
      call.run(frame);
      frame.finish();
    } else {
      evaluate_into_slots(index);
    }
  } catch (const Error& error) {
    throw run_error(node, error);
  }
  // The steps of a body or an expansion are reported themselves.
  if (resources_.report != nullptr && !node.has_subgraphs() && !is_deferred(node)) {
    report({.node = &node, .kernel = std::string(call.kernel), .is_reference = call.run == nullptr}, start);
    for (const ValueId id : node.outputs) {
      if (id != kNoValue && slots_[id].is_tensor())
        resources_.report->back().output_shapes.push_back(slots_[id].tensor().shape());
    }
  }
  for (const ValueId id : node.inputs) {
    if (id != kNoValue) release_if_done(id, index + 1);
  }
}

std::vector<Value> Execution::inputs_of(const Node& node) const {
  std::vector<Value> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) inputs.push_back(id == kNoValue ? Value() : slots_[id]);
  return inputs;
}

void Execution::check_new_inputs(size_t index) {
  const Node& node = graph().nodes[index];
  std::vector<Value>& checked = starts_[index].checked_inputs;
  const auto is_as_before = [&](ValueId id, const Value& before) {
    if (id == kNoValue || slots_[id].is_none()) return before.is_none();
    return slots_[id].is_tensor() && before.is_tensor() &&
           slots_[id].tensor().dtype() == before.tensor().dtype() &&
           slots_[id].tensor().shape() == before.tensor().shape();
  };
  if (std::ranges::equal(node.inputs, checked, is_as_before)) return;
  std::vector<Value> inputs = inputs_of(node);
  infer_for_values(node, inputs);
  for (Value& input : inputs) {
    if (input.is_tensor()) input.tensor().point_at(nullptr);
  }
  checked = std::move(inputs);
}

void Execution::evaluate_into_slots(size_t index) {
  const Node& node = graph().nodes[index];
  std::vector<Value> inputs = inputs_of(node);
  // Borrowed memory lasts for the run, which is long enough for a subgraph, but not for a sequence.
  if (node.def->takes_containers && (!node.has_subgraphs() || node.is("SequenceMap"))) {
    for (Value& input : inputs) {
      if (input.is_tensor() && !input.tensor().owner()) input = input.tensor().clone();
    }
  }
  std::vector<Value> outputs =
      is_deferred(node) ? run_deferred(index, inputs) : evaluate(node, inputs, *this);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.outputs[i] != kNoValue) slots_[node.outputs[i]] = std::move(outputs[i]);
  }
}

void Execution::release_if_done(ValueId id, size_t next_node) {
  if (is_computed_[id] && plan_->last_reader(id) < next_node) release(id);
}

void Execution::release(ValueId id) {
  Value& value = slots_[id];
  fetched_.erase(id);
  if (value.is_tensor()) {
    resources_.workspace.give_back(value.tensor().owner());
    value.tensor().point_at(nullptr);
  } else {
    value = {};
  }
}

void Execution::report(StepReport entry, Clock::time_point start) {
  entry.duration = seconds(Clock::now() - start);
  entry.start = seconds(start - resources_.run_start);
  if (entry.is_reference) entry.kernel = "reference";
  resources_.report->push_back(std::move(entry));
}

void Execution::prepare() {
  if (starts_.empty()) return;
  Segment* const segment = segment_at(0, false);
  if (segment == nullptr) return;
  // Touching the memory now keeps its page faults out of the first run.
  std::fill_n(resources_.arena_of(segment->arena_bytes), segment->arena_bytes, std::byte{});
  for (const Segment::Port& port : segment->writes) open_slot(port);
  if (resources_.queue) link_device_arena(*segment);
}

void Execution::run() {
  try {
    run_nodes();
  } catch (...) {
    undo_fetches();
    throw;
  }
  undo_fetches();
}

void Execution::run_nodes() {
  for (size_t next = 0; next < starts_.size();) {
    if (Segment* const segment = segment_at(next, true)) {
      run_segment(*segment);
      next = segment->end;
    } else {
      run_dynamic(next++);
    }
  }
}

std::vector<Value> Execution::run_subgraph(const Graph& subgraph, std::vector<Value> inputs) {
  auto body =
      std::ranges::find(bodies_, &subgraph, [](const Body& known) { return &known.execution->graph(); });
  if (body == bodies_.end()) {
    Body made{std::make_unique<Execution>(plan_->subplan(subgraph), resources_)};
    for (const CachedPair& pair : caches()) {
      const std::optional<CachedPair> inner = pair_in_branch(*plan_, pair, subgraph);
      if (!inner) continue;
      made.execution->caches().push_back(*inner);
      made.outer_caches.push_back(&pair);
    }
    body = bodies_.insert(body, std::move(made));
  }
  for (size_t i = 0; i < body->outer_caches.size(); ++i)
    body->execution->caches()[i].cache = body->outer_caches[i]->cache;
  return body->execution->run_as_body(std::move(inputs));
}

std::vector<Value> Execution::run_as_body(std::vector<Value> inputs) {
  const Graph& subgraph = graph();
  require(inputs.size() == subgraph.inputs.size(), "a subgraph takes {} inputs, got {}",
          subgraph.inputs.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) slots_[subgraph.inputs[i]] = std::move(inputs[i]);
  run();
  std::vector<Value> outputs;
  outputs.reserve(subgraph.outputs.size());
  for (const ValueId id : subgraph.outputs) outputs.push_back(slots_[id]);
  // The results then have one holder, who can hand them to the user without a copy, or give them back for
  // reuse.
  for (const ValueId id : subgraph.outputs) {
    if (is_computed_[id] && slots_[id].is_tensor()) slots_[id].tensor().point_at(nullptr);
  }
  for (const ValueId id : subgraph.inputs) {
    if (slots_[id].is_tensor() && slots_[id].tensor().owner().use_count() == 1) release(id);
    slots_[id] = {};
  }
  return outputs;
}

Tensor Execution::allocate(DType dtype, Shape shape) {
  // Even an empty tensor counts, or a sequence could hold any number of them.
  const size_t bytes = std::max(dense_bytes(dtype, shape), sizeof(Tensor));
  Workspace& workspace = resources_.workspace;
  Workspace::Block block =
      dtype == DType::string ? workspace.take_strings(bytes, element_count(shape)) : workspace.take(bytes);
  const void* const data = block.get();
  return {dtype, std::move(shape), data, std::move(block)};
}

}  // namespace planish
