// Which elementwise nodes the CPU runs as one pass over memory.
#include "backends/cpu/elementwise/map.hpp"
#include "backends/cpu/lowering.hpp"
#include "ops/support/input_facts.hpp"

namespace planish::cpu {
namespace {

constexpr MapTarget kCpuMap{
    .op = ops::kMap,
    .program_of = [](const Builder& builder,
                     const Node& node) { return float_program(InputFacts(builder, node)); },
    // A value of another type would lose its rounding. A smaller one would be computed again for each element
    // that it is broadcast to.
    .may_inline =
        [](const Builder& builder, ValueId value, const Node& root) {
          const DType dtype = builder.dtype(value);
          return (dtype == DType::float32 || dtype == DType::boolean) &&
                 builder.fact(value).shape == builder.fact(root.output()).shape;
        },
    .fits =
        [](const Program& program) {
          return program.operands.size() <= kMaxMapOperands &&
                 program.instructions.size() <= kMaxMapInstructions;
        }};

}  // namespace

Ids fuse_elementwise(Builder& builder, const Node& node) {
  if (!node.def->has(trait::elementwise)) return {};
  // A few numbers may be sizes, which the binder can work out only on reference kernels.
  const Dims& shape = builder.shape(node.output());
  if (shape.size() <= 1 && is_concrete(shape) && product(shape).value() <= static_cast<int64_t>(kMaxRank))
    return {};
  return planish::fuse_elementwise(builder, node, kCpuMap);
}

}  // namespace planish::cpu
