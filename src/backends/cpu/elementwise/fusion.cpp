// Any chain or diamond of elementwise operators as one pass over memory.
#include <algorithm>

#include "backends/cpu/elementwise/program.hpp"
#include "backends/cpu/lowering.hpp"
#include "backends/cpu/steps.hpp"
#include "ops/support/input_facts.hpp"

namespace planish::cpu {
namespace {

/// The nodes that are to become one, and the values that they read from outside.
class Group {
 public:
  Group(const Builder& builder, const Node& root) : builder_(builder), root_(root) { add(root); }

  /// Takes in the producer of a value that only the group reads, if there is one that fits.
  bool grow() {
    for (const auto& [id, count] : reads_) {
      const Node* const producer = builder_.producer(id);
      if (producer == nullptr || builder_.reader_count(id) != count || !has_room_for(*producer)) continue;
      // A smaller operand would be computed again for each element that it is broadcast to.
      if (builder_.fact(id).shape != builder_.fact(root_.output()).shape) continue;
      reads_.erase(ValueId(id));
      add(*producer);
      return true;
    }
    return false;
  }

  Ids operands() const {
    Ids ids;
    for (const auto& [id, count] : reads_) ids.push_back(id);
    return ids;
  }

  Program program() const {
    Program whole{reads_.size()};
    std::map<ValueId, size_t> places;
    for (const ValueId id : operands()) places.emplace(id, places.size());
    append(root_, whole, places);
    return whole;
  }

 private:
  std::optional<Program> program_of(const Node& node) const {
    return Program::of(InputFacts(builder_, node));
  }

  /// A number that has become a parameter is no operand, unless its rank matters.
  bool is_operand(const Node& node, const Program& program, size_t i) const {
    if (program.reads(i)) return true;
    if (node.inputs[i] == kNoValue || node.is("Clip")) return false;
    const std::optional<Dims>& other = builder_.fact(node.inputs[program.instructions[0].arguments[0]]).shape;
    return node.is(ops::kMap) || builder_.rank(node.inputs[i]) > (other ? other->size() : 0);
  }

  bool has_room_for(const Node& node) const {
    const std::optional<Program> program = program_of(node);
    return program && instruction_count_ + program->instructions.size() <= Program::kMaxInstructions &&
           reads_.size() + node.inputs.size() - 1 <= Program::kMaxOperands;
  }

  void add(const Node& node) {
    const Program program = program_of(node).value();
    instruction_count_ += program.instructions.size();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_operand(node, program, i)) ++reads_[node.inputs[i]];
    }
  }

  /// Returns where its result is.
  size_t append(const Node& node, Program& whole, std::map<ValueId, size_t>& places) const {
    const Program part = program_of(node).value();
    std::vector<size_t> moved(part.operand_count);
    for (size_t i = 0; i < part.operand_count; ++i) {
      if (!part.reads(i)) continue;
      const ValueId id = node.inputs[i];
      if (!places.contains(id)) places.emplace(id, append(*builder_.producer(id), whole, places));
      moved[i] = places[id];
    }
    for (Instruction instruction : part.instructions) {
      for (size_t& argument : instruction.arguments) argument = moved[argument];
      moved.push_back(whole.operand_count + whole.instructions.size());
      whole.instructions.push_back(instruction);
    }
    return moved.back();
  }

  const Builder& builder_;
  const Node& root_;
  std::map<ValueId, size_t> reads_;
  size_t instruction_count_ = 0;
};

}  // namespace

Ids fuse_elementwise(Builder& builder, const Node& node) {
  if (!Program::of(InputFacts(builder, node))) return {};
  // A few numbers may be sizes, which the binder can work out only on reference kernels.
  const Dims& shape = builder.shape(node.output());
  if (shape.size() <= 1 && is_concrete(shape) && product(shape).value() <= static_cast<int64_t>(kMaxRank))
    return {};
  Group group(builder, node);
  if (!group.grow()) return {};
  while (group.grow()) {
  }
  return {builder.op(ops::kMap, group.operands(), group.program().attributes(builder.dtype(node.output())))};
}

}  // namespace planish::cpu
