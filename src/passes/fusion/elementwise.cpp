// Joins the programs of neighbouring elementwise nodes.
#include <map>

#include "passes/fusion/program.hpp"

namespace planish {
namespace {

/// The nodes that are to become one, each under the value that it makes.
class Group {
 public:
  Group(ValueId result, Program program) : result_(result) { add(result, std::move(program)); }

  /// The values that it reads from outside, and how often.
  const std::map<ValueId, size_t>& reads() const { return reads_; }

  void add(ValueId value, Program program) {
    reads_.erase(value);
    for (const InputRef operand : program.operands) ++reads_[operand.id];
    members_.emplace(value, std::move(program));
  }

  Program program() const {
    Program whole;
    std::map<ValueId, int> places;
    for (const auto& [id, count] : reads_) {
      places.emplace(id, std::ssize(whole.operands));
      whole.operands.emplace_back(id);
    }
    append(result_, whole, places);
    return whole;
  }

 private:
  /// Adds the instructions that make the value, unless it has a place already. Returns that place.
  int append(ValueId value, Program& whole, std::map<ValueId, int>& places) const {
    if (const auto found = places.find(value); found != places.end()) return found->second;
    const Program& part = members_.at(value);
    std::vector<int> moved;
    for (const InputRef operand : part.operands) moved.push_back(append(operand.id, whole, places));
    for (Program::Instruction instruction : part.instructions) {
      for (int& argument : instruction.arguments) {
        if (argument != Program::kUnused) argument = moved[argument];
      }
      moved.push_back(static_cast<int>(whole.operands.size() + whole.instructions.size()));
      whole.instructions.push_back(instruction);
    }
    return places[value] = moved.back();
  }

  ValueId result_;
  std::map<ValueId, Program> members_;
  std::map<ValueId, size_t> reads_;
};

/// The group with one more producer, whose result only the group reads; or nothing if none fits.
std::optional<Group> grown(const Group& group, const Builder& builder, const Node& root,
                           const MapTarget& target) {
  for (const auto& [id, count] : group.reads()) {
    const Node* const producer = builder.producer(id);
    if (producer == nullptr || builder.reader_count(id) != count) continue;
    std::optional<Program> program = target.program_of(builder, *producer);
    if (!program || !target.may_inline(builder, id, root)) continue;
    Group larger = group;
    larger.add(id, std::move(*program));
    if (target.fits(larger.program())) return larger;
  }
  return std::nullopt;
}

}  // namespace

Ids fuse_elementwise(Builder& builder, const Node& node, const MapTarget& target) {
  std::optional<Program> program = target.program_of(builder, node);
  if (!program) return {};
  std::optional<Group> group = grown(Group(node.output(), std::move(*program)), builder, node, target);
  if (!group) return {};
  while (std::optional<Group> larger = grown(*group, builder, node, target)) group = std::move(larger);
  return target.op.emit(builder, {group->program(), builder.dtype(node.output())});
}

}  // namespace planish
