// Runs the shape rules with numbers, and turns nodes into steps.
#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "ops/evaluate.hpp"
#include "runtime/transfers.hpp"

namespace planish {
namespace {

// A value this small that follows from shapes alone is computed when binding, and never again.
constexpr size_t kMostPrecomputedBytes = 4096;

size_t byte_size(const Fact& fact) {
  if (fact.constant) return fact.constant.byte_size();
  return static_cast<size_t>(element_count(to_shape(*fact.shape))) * element_size(fact.dtype);
}

bool is_numeric(const Value& value) {
  return value.is_tensor() && value.tensor().dtype() != DType::string;
}

/// A slot whose value is in a device's memory holds only its type and shape.
bool is_at_hand(const Tensor& tensor) {
  return tensor.raw() != nullptr || tensor.size() == 0;
}

Segment::Port port_for(ValueId id, const Fact& fact) {
  return {id, fact.dtype, to_shape(*fact.shape), byte_size(fact)};
}

Value unplaced_tensor(const Fact& fact) {
  return Tensor(fact.dtype, to_shape(*fact.shape), nullptr, nullptr);
}

class Binder {
 public:
  Binder(const Plan& plan, std::span<const Value> slots, size_t threads, bool may_read_contents,
         DeviceQueue* queue)
      : plan_(plan), slots_(slots), threads_(threads), may_read_contents_(may_read_contents) {
    if (queue != nullptr) transfers_.emplace(*queue, layout_, *segment_);
  }

  std::unique_ptr<Segment> bind(size_t first) {
    const std::deque<Node>& nodes = plan_.graph().nodes;
    size_t end = first;
    try {
      while (end < nodes.size() && bind_node(nodes[end])) ++end;
    } catch (const Error& error) {
      throw run_error(nodes[end], error);
    }
    if (end == first) return nullptr;
    segment_->end = end;
    for (const ValueId id : produced_) {
      if (plan_.last_reader(id) < end) continue;
      const Known& value = known_.at(id);
      const MemoryLayout::Place place = transfers_ ? transfers_->nearest(value.place) : value.place;
      if (layout_.device_of(place) != Device::cpu) {
        layout_.add_departure(port_for(id, *value.fact), place);
        continue;
      }
      segment_->writes.push_back(port_for(id, *value.fact));
      layout_.add_export(id, place);
    }
    layout_.finish(*segment_);
    return std::move(segment_);
  }

 private:
  struct Known {
    const Fact* fact = nullptr;
    MemoryLayout::Place place;
    /// Its index among the segment's reads, if it comes from a slot.
    size_t port = SIZE_MAX;
  };

  /// Null for what no step can read.
  Known* find(ValueId id) {
    if (const auto found = known_.find(id); found != known_.end()) return &found->second;
    if (const Fact& fact = plan_.graph().fact(id); fact.constant) {
      if (fact.dtype == DType::string) return nullptr;
      const MemoryLayout::Place place = layout_.add_constant(fact.constant);
      if (transfers_) transfers_->note_weights(place);
      return &(known_[id] = {&fact, place});
    }
    if (!is_numeric(slots_[id])) return nullptr;
    const Tensor& tensor = slots_[id].tensor();
    const Fact& fact = facts_.emplace_back(Fact::tensor(tensor.dtype(), to_dims(tensor.shape())));
    segment_->reads.push_back(port_for(id, fact));
    return &(known_[id] = {&fact, layout_.add_slot(id, tensor.byte_size()), segment_->reads.size() - 1});
  }

  bool is_settled(const Node& node, std::span<const Fact> outputs) const {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      if (!outputs[i].is_concrete() || outputs[i].dtype == DType::string) return false;
    }
    return true;
  }

  /// Tries the rule again as small inputs from slots give up their contents, the last first, since data comes
  /// before parameters. The segment is then good only for those contents.
  bool settle_with_contents(const Node& node, std::vector<Fact>& outputs) {
    std::deque<Fact> opened;
    std::vector<size_t> opened_inputs;
    for (size_t i = inputs_.size(); may_read_contents_ && i-- > 0;) {
      if (inputs_[i] == nullptr || inputs_[i]->constant || known_.at(node.inputs[i]).port == SIZE_MAX)
        continue;
      const Tensor& tensor = slots_[node.inputs[i]].tensor();
      if (tensor.byte_size() > kMostPrecomputedBytes || !is_at_hand(tensor)) continue;
      inputs_[i] = &opened.emplace_back(Fact::of(tensor.clone()));
      opened_inputs.push_back(i);
      outputs = infer_node(node, inputs_);
      if (!is_settled(node, outputs)) continue;
      for (const size_t input : opened_inputs) {
        Known& known = known_.at(node.inputs[input]);
        inputs_[input] = known.fact = &facts_.emplace_back(*inputs_[input]);
        segment_->reads[known.port].contents = known.fact->constant;
      }
      return true;
    }
    return false;
  }

  bool bind_node(const Node& node) {
    if (node.def->takes_containers || node.has_subgraphs()) return false;
    inputs_.clear();
    operands_.clear();
    for (const ValueId id : node.inputs) {
      const Known* known = id == kNoValue ? nullptr : find(id);
      if (id != kNoValue && known == nullptr) return false;
      inputs_.push_back(known != nullptr ? known->fact : nullptr);
      operands_.push_back(known != nullptr ? known->place : MemoryLayout::Place());
    }
    std::vector<Fact> outputs = infer_node(node, inputs_);
    if (!is_settled(node, outputs) && !settle_with_contents(node, outputs)) return false;

    if (precompute(node, outputs)) {
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (node.outputs[i] == kNoValue) continue;
        segment_->constants.push_back(outputs[i].constant);
        define(node.outputs[i], outputs[i], layout_.add_constant(outputs[i].constant));
      }
    } else if (node.def->is_view) {
      define(node.outputs[0], outputs[0], operands_[0]);
    } else {
      add_step(node, std::move(outputs));
    }
    return true;
  }

  bool precompute(const Node& node, std::vector<Fact>& outputs) {
    size_t bytes = 0;
    bool all_known = true;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] == kNoValue) continue;
      const size_t size = byte_size(outputs[i]);
      if (size == 0) outputs[i].constant = Tensor(outputs[i].dtype, to_shape(*outputs[i].shape));
      bytes += size;
      all_known = all_known && outputs[i].constant;
    }
    if (all_known) return true;
    const auto varies = [](const Fact* input) { return input != nullptr && !input->constant; };
    const bool can_run = node.def->run != nullptr || node.def->is_view;
    if (!can_run || node.def->is_random || bytes > kMostPrecomputedBytes ||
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

  void add_step(const Node& node, std::vector<Fact> outputs) {
    Step step{.node = &node, .input_count = inputs_.size()};
    const BindRequest request{node, inputs_, outputs, threads_};
    if (transfers_) transfers_->assign(request, step, operands_);
    try {
      if (plan_.backend() != nullptr && step.device == Device::cpu)
        step.call = plan_.backend()->bind(request);
    } catch (const Undetermined&) {
      // Its fast kernel would need contents that the shape rule did without.
      step.call = {};
    }
    if (!step.call.output_offsets.empty()) {
      for (size_t i = 0; i < outputs.size(); ++i) {
        define(node.outputs[i], outputs[i],
               operands_[0].part(step.call.output_offsets[i], byte_size(outputs[i])));
      }
      return;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool is_wanted = node.outputs[i] != kNoValue;
      operands_.push_back(is_wanted ? layout_.add_result(byte_size(outputs[i]), step.device)
                                    : MemoryLayout::Place());
      define(node.outputs[i], outputs[i], operands_.back());
      if (!step.call.run) step.reference_outputs.push_back(is_wanted ? unplaced_tensor(outputs[i]) : Value());
    }
    for (size_t i = 0; i < inputs_.size() && !step.call.run; ++i) {
      step.reference_inputs.push_back(inputs_[i] != nullptr ? unplaced_tensor(*inputs_[i]) : Value());
    }
    for (const MemoryLayout::Place& place : operands_) step.bytes_touched += place.bytes;
    step.output_facts = std::move(outputs);
    layout_.add_step(operands_);
    segment_->steps.push_back(std::move(step));
  }

  void define(ValueId id, const Fact& fact, MemoryLayout::Place place) {
    if (id == kNoValue) return;
    known_[id] = {&facts_.emplace_back(fact), place};
    produced_.push_back(id);
  }

  const Plan& plan_;
  std::span<const Value> slots_;
  size_t threads_;
  bool may_read_contents_;
  std::unique_ptr<Segment> segment_ = std::make_unique<Segment>();
  MemoryLayout layout_;
  std::optional<Transfers> transfers_;
  std::unordered_map<ValueId, Known> known_;
  std::deque<Fact> facts_;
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
                                      size_t threads, bool may_read_contents, DeviceQueue* queue) {
  return Binder(plan, slots, threads, may_read_contents, queue).bind(first);
}

Error run_error(const Node& node, const Error& error) {
  std::vector<Diagnostic> diagnostics = diagnose(node, error);
  for (Diagnostic& diagnostic : diagnostics) {
    if (diagnostic.code == ErrorCode::invalid_node) diagnostic.code = ErrorCode::invalid_input;
  }
  return Error(std::move(diagnostics));
}

}  // namespace planish
