// Runs the shape rules with numbers, and turns nodes into steps.
#include <algorithm>
#include <cstring>

#include "base/remote.hpp"
#include "ops/evaluate.hpp"
#include "passes/analysis/queries.hpp"
#include "runtime/binding_memory.hpp"
#include "runtime/transfers.hpp"

namespace planish {
namespace {

size_t byte_size(const Fact& fact) {
  if (fact.constant) return fact.constant.byte_size();
  return dense_bytes(fact.dtype, to_shape(*fact.shape));
}

bool is_numeric(const Value& value) {
  return value.is_tensor() && value.tensor().dtype() != DType::string;
}

/// A remote tensor is not, and nor is one that is only being prepared for.
bool is_at_hand(const Tensor& tensor) {
  return tensor.raw() != nullptr || tensor.size() == 0;
}

Segment::Port port_for(ValueId id, const Fact& fact) {
  return {id, fact.dtype, to_shape(*fact.shape), byte_size(fact)};
}

Value unplaced_tensor(const Fact& fact) {
  return Tensor(fact.dtype, to_shape(*fact.shape), nullptr, nullptr);
}

/// For the profile. `operands` are the inputs and then the outputs.
size_t bytes_touched(const Node& node, std::span<const MemoryLayout::Place> operands) {
  size_t bytes = 0;
  for (const MemoryLayout::Place& place : operands) bytes += place.bytes;
  // A lookup reads no more of its table than it writes.
  if (is_any_of(node, {"Gather", "GatherElements", "GatherND", "Slice"}))
    bytes -= operands.front().bytes - std::min(operands.front().bytes, operands.back().bytes);
  return bytes;
}

class Binder {
 public:
  Binder(const Plan& plan, std::span<const Value> slots, size_t threads, bool may_read_contents,
         BindingMemory& memory, DeviceTerms device)
      : plan_(plan),
        slots_(slots),
        threads_(threads),
        may_read_contents_(may_read_contents),
        memory_(memory),
        start_time_(memory.tick()),
        cache_device_(device.queue != nullptr ? device.queue->device() : Device::cpu),
        layout_(memory.step_count) {
    segment_->steps.reserve(memory.step_count);
    if (device.queue != nullptr) transfers_.emplace(device, layout_, *segment_);
  }

  std::unique_ptr<Segment> bind(size_t first) {
    const std::deque<Node>& nodes = plan_.graph().nodes;
    size_t end = first;
    try {
      while (end < nodes.size() && bind_node(nodes[end], end)) ++end;
    } catch (const Error& error) {
      throw run_error(nodes[end], error);
    }
    if (end == first) return nullptr;
    segment_->end = end;
    memory_.step_count = segment_->steps.size();
    for (const ValueId id : produced_) {
      if (plan_.last_reader(id) < end) continue;
      const Known& value = memory_[id];
      const MemoryLayout::Place place =
          transfers_ ? transfers_->exported(value.place, is_in_remote_slot(value.place)) : value.place;
      if (layout_.device_of(place) != Device::cpu && !memory_.is_cached(id)) {
        layout_.add_departure(port_for(id, value.fact), place);
        continue;
      }
      segment_->writes.push_back(port_for(id, value.fact));
      layout_.add_export(id, place);
    }
    layout_.finish(*segment_);
    return std::move(segment_);
  }

 private:
  using Known = BindingMemory::Known;

  /// Null for what no step can read.
  Known* find(ValueId id) {
    Known& known = memory_[id];
    if (known.placed_at == start_time_) return &known;
    if (const Fact& fact = plan_.graph().fact(id); fact.constant) {
      if (fact.dtype == DType::string) return nullptr;
      if (known.changed_at == 0) memory_.learn(id, fact);
      put(id, layout_.add_constant(fact.constant));
      if (transfers_ && plan_.lifetime() == Plan::Lifetime::engine) transfers_->note_weights(known.place);
      return &known;
    }
    if (!is_numeric(slots_[id])) return nullptr;
    const Tensor& tensor = slots_[id].tensor();
    memory_.learn(id, Fact::tensor(tensor.dtype(), to_dims(tensor.shape())));
    put(id, layout_.add_slot(id, tensor.byte_size(), memory_.is_cached(id) ? cache_device_ : Device::cpu),
        segment_->reads.size());
    segment_->reads.push_back(port_for(id, known.fact));
    return &known;
  }

  bool is_in_remote_slot(const MemoryLayout::Place& place) const {
    return layout_.is_in_slot(place) && is_remote(slots_[layout_.slot_of(place)]);
  }

  void put(ValueId id, MemoryLayout::Place place, size_t port = SIZE_MAX) {
    Known& known = memory_[id];
    known.placed_at = start_time_;
    known.place = place;
    known.port = port;
  }

  bool is_settled(const Node& node, std::span<const Fact> outputs) const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      if (!outputs[i].is_concrete() || outputs[i].dtype == DType::string) return false;
    }
    return true;
  }

  /// Runs the shape rule again while revealing the contents of small inputs, one by one. The last goes first,
  /// since parameters come after data. The segment is then valid only for those contents.
  bool settle_with_contents(const Node& node, std::vector<Fact>& outputs) {
    std::deque<Fact> opened;
    std::vector<size_t> opened_inputs;
    for (size_t i = inputs_.size(); may_read_contents_ && i-- > 0;) {
      if (inputs_[i] == nullptr || inputs_[i]->constant || memory_[node.inputs[i]].port == SIZE_MAX) continue;
      const Tensor& tensor = slots_[node.inputs[i]].tensor();
      if (tensor.byte_size() > kMaxPrecomputedBytes || !is_at_hand(tensor) ||
          memory_.is_cached(node.inputs[i]))
        continue;
      inputs_[i] = &opened.emplace_back(Fact::of(tensor.clone()));
      opened_inputs.push_back(i);
      outputs = infer_node(node, inputs_);
      if (!is_settled(node, outputs)) continue;
      for (const size_t input : opened_inputs) {
        memory_.learn(node.inputs[input], *inputs_[input]);
        const Known& known = memory_[node.inputs[input]];
        inputs_[input] = &known.fact;
        segment_->reads[known.port].contents = known.fact.constant;
      }
      return true;
    }
    return false;
  }

  bool bind_node(const Node& node, size_t index) {
    if (node.def->takes_containers || node.has_subgraphs()) return false;
    inputs_.clear();
    operands_.clear();
    for (const ValueId id : node.inputs) {
      const Known* known = id == kNoValue ? nullptr : find(id);
      if (id != kNoValue && known == nullptr) return false;
      inputs_.push_back(known != nullptr ? &known->fact : nullptr);
      operands_.push_back(known != nullptr ? known->place : MemoryLayout::Place());
    }
    Step step{.node = &node, .bound = memory_.recall(index, node), .input_count = inputs_.size()};
    if (!step.bound) step.bound = bind_afresh(index, step);
    if (!step.bound) return false;
    // A device's steps depend on where their inputs lie as well.
    if (!transfers_) memory_.keep(index, step.bound);

    const BoundNode& bound = *step.bound;
    for (size_t i = 0; i < bound.outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      if (id != kNoValue) memory_.learn(id, bound.outputs[i]);
    }
    if (!bound.is_precomputed && !node.def->is_view && bound.call.output_offsets.empty()) {
      add_step(std::move(step));
      return true;
    }
    for (size_t i = 0; i < bound.outputs.size(); ++i) {
      const ValueId id = node.outputs[i];
      if (id == kNoValue) continue;
      const Fact& fact = memory_[id].fact;
      if (bound.is_precomputed) segment_->constants.push_back(fact.constant);
      define(id, bound.is_precomputed ? layout_.add_constant(fact.constant)
                 : node.def->is_view
                     ? operands_[0]
                     : operands_[0].part(bound.call.output_offsets[i], bound.output_bytes[i]));
    }
    return true;
  }

  /// A backend's own operator was chosen for the types that the build saw, and does not look at them again.
  void check_types_as_built(const Node& node) const {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i] == nullptr) continue;
      const DType built = plan_.graph().fact(node.inputs[i]).dtype;
      require(inputs_[i]->dtype == built, "input {} is {}, but the engine was built for {}", i,
              inputs_[i]->dtype, built);
    }
  }

  /// Null if only running the node can tell its shapes.
  std::shared_ptr<const BoundNode> bind_afresh(size_t index, Step& step) {
    const Node& node = *step.node;
    auto bound = std::make_shared<BoundNode>();
    bound->outputs = infer_node(node, inputs_);
    if (!is_settled(node, bound->outputs) && !settle_with_contents(node, bound->outputs)) return nullptr;
    bound->output_bytes.resize(node.outputs.size());
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] != kNoValue) bound->output_bytes[i] = byte_size(bound->outputs[i]);
    }
    bound->is_precomputed = precompute(node, *bound);
    if (bound->is_precomputed || node.def->is_view) return bound;
    if (node.def->run == nullptr) check_types_as_built(node);
    const BindRequest request{node, inputs_, bound->outputs, threads_, memory_.caches};
    if (transfers_) bound->call = transfers_->assign(request, plan_.device_of(index), step, operands_);
    try {
      if (plan_.backend() != nullptr && step.device == Device::cpu)
        bound->call = plan_.backend()->bind(request);
    } catch (const Undetermined&) {
      // The fast kernel would need the contents of an input, which the shape rule did not.
      bound->call = {};
    }
    return bound;
  }

  bool precompute(const Node& node, BoundNode& bound) {
    std::vector<Fact>& outputs = bound.outputs;
    size_t bytes = 0;
    bool all_known = true;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      const size_t size = bound.output_bytes[i];
      if (size == 0) outputs[i].constant = Tensor(outputs[i].dtype, to_shape(*outputs[i].shape));
      bytes += size;
      all_known = all_known && outputs[i].constant;
    }
    if (all_known) return true;
    const auto varies = [](const Fact* input) { return input != nullptr && !input->constant; };
    const bool can_run = node.def->run != nullptr || node.def->is_view;
    if (!can_run || node.def->is_random || bytes > kMaxPrecomputedBytes ||
        std::ranges::any_of(inputs_, varies))
      return false;

    std::vector<Value> values;
    for (const Fact* input : inputs_) values.emplace_back(input != nullptr ? input->constant : Tensor());
    std::vector<Value> results(outputs.size());
    Interpreter interpreter;
    run_reference(node, values, outputs, results, interpreter);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] != kNoValue) outputs[i].constant = results[i].tensor();
    }
    return true;
  }

  void add_step(Step step) {
    const std::vector<Fact>& outputs = step.bound->outputs;
    const bool is_reference = !step.bound->call.run;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool is_wanted = step.node->outputs[i] != kNoValue;
      operands_.push_back(is_wanted ? layout_.add_result(step.bound->output_bytes[i], step.device)
                                    : MemoryLayout::Place());
      if (is_wanted) define(step.node->outputs[i], operands_.back());
      if (is_reference) step.reference_outputs.push_back(is_wanted ? unplaced_tensor(outputs[i]) : Value());
    }
    for (size_t i = 0; i < inputs_.size() && is_reference; ++i) {
      step.reference_inputs.push_back(inputs_[i] != nullptr ? unplaced_tensor(*inputs_[i]) : Value());
    }
    step.bytes_touched = bytes_touched(*step.node, operands_);
    layout_.add_step(operands_);
    segment_->steps.push_back(std::move(step));
  }

  void define(ValueId id, MemoryLayout::Place place) {
    put(id, place);
    produced_.push_back(id);
  }

  const Plan& plan_;
  std::span<const Value> slots_;
  size_t threads_;
  bool may_read_contents_;
  BindingMemory& memory_;
  uint64_t start_time_;
  /// Steps use a cache where it lies.
  Device cache_device_;
  std::unique_ptr<Segment> segment_ = std::make_unique<Segment>();
  MemoryLayout layout_;
  std::optional<Transfers> transfers_;
  Ids produced_;
  /// Of the node in hand.
  std::vector<const Fact*> inputs_;
  std::vector<MemoryLayout::Place> operands_;
};

}  // namespace

bool Segment::fits(std::span<const Value> slots) const {
  return std::ranges::all_of(reads, [&](const Port& port) {
    if (!slots[port.id].is_tensor()) return false;
    const Tensor& tensor = slots[port.id].tensor();
    return tensor.dtype() == port.dtype && tensor.shape() == port.shape &&
           (!port.contents || port.bytes == 0 ||
            (is_at_hand(tensor) && std::memcmp(tensor.raw(), port.contents.raw(), port.bytes) == 0));
  });
}

std::unique_ptr<Segment> bind_segment(const Plan& plan, size_t first, std::span<const Value> slots,
                                      size_t threads, bool may_read_contents, BindingMemory& memory,
                                      DeviceTerms device) {
  return Binder(plan, slots, threads, may_read_contents, memory, device).bind(first);
}

Error run_error(const Node& node, const Error& error) {
  std::vector<Diagnostic> diagnostics = diagnose(node, error);
  for (Diagnostic& diagnostic : diagnostics) {
    if (diagnostic.code == ErrorCode::invalid_node) diagnostic.code = ErrorCode::invalid_input;
  }
  return Error(std::move(diagnostics));
}

}  // namespace planish
