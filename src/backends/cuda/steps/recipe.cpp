#include "backends/cuda/steps/recipe.hpp"

#include <algorithm>
#include <unordered_map>

#include "backends/cuda/steps/chain.hpp"
#include "base/memory.hpp"
#include "ops/support/permuted.hpp"
#include "runtime/accelerator.hpp"

namespace planish::cuda {
namespace {

// Under 2^31, with room for the pads that a window adds to a position.
constexpr int64_t kMaxElements = 2'000'000'000;

constexpr StepKind kChain{ops::kMap, describe_chain, true, infer_map};

using Kinds = std::unordered_map<const OpDef*, StepKind>;

const Kinds& kinds() {
  static const Kinds kKinds = [] {
    Kinds table;
    for (const StepKinds& family : {StepKinds{kChain}, movement_steps(), matmul_steps(), window_steps(),
                                    attention_steps(), decoder_steps(), row_steps()}) {
      for (const StepKind& kind : family) {
        const size_t split = kind.qualified_op.find("::");
        const std::string_view domain =
            split != std::string_view::npos ? kind.qualified_op.substr(0, split) : "";
        const std::string_view op = kind.qualified_op.substr(domain.empty() ? 0 : split + 2);
        if (kind.infer != nullptr)
          register_operators({{.domain = domain,
                               .name = op,
                               .inputs = {1, kAnyCount},
                               .outputs = {1, 2},
                               .infer = kind.infer}});
        table.emplace(find_newest_operator(domain, op), kind);
      }
    }
    return table;
  }();
  return kKinds;
}

bool may_suit(const StepKind& kind, const InferContext& ctx) {
  try {
    return kind.suits == nullptr || kind.suits(ctx);
  } catch (const Undetermined&) {
    return true;
  }
}

const StepKind* kind_of(const InferContext& ctx) {
  const auto found = kinds().find(ctx.node().def);
  if (found == kinds().end()) return Chain::of(ctx) ? &kChain : nullptr;
  const StepKind& kind = found->second;
  const DType dtype = ctx.dtype(0);
  const bool takes_type = is_gpu_float(dtype) || (kind.takes_any_type && dtype != DType::string);
  return takes_type && may_suit(kind, ctx) ? &kind : nullptr;
}

bool is_indexable(const Fact* fact) {
  if (fact == nullptr || !fact->is_concrete()) return true;
  const Shape shape = to_shape(*fact->shape);
  return element_count(shape) <= kMaxElements &&
         std::ranges::all_of(shape, [](int64_t size) { return size <= kMaxElements; });
}

}  // namespace

Operand Recipe::add_table(Tensor table) {
  tables.push_back(std::move(table));
  return {Operand::In::table, tables.size() - 1};
}

Operand Recipe::add_scratch(int64_t count, DType dtype) {
  if (count > kMaxElements) throw Undetermined{};
  const Operand place{Operand::In::scratch, 0, scratch_bytes};
  scratch_bytes += align_up(static_cast<size_t>(count) * element_size(dtype), kDeviceAlignment);
  return place;
}

void register_own_operators() {
  kinds();
}

bool has_kernel(const InferContext& ctx) {
  return kind_of(ctx) != nullptr;
}

Recipes recipes_for(const BindRequest& request) {
  const Node& node = request.node;
  const StepKind* const kind = kind_of(request.facts());
  if (kind == nullptr || (node.output() == kNoValue && !node.is("Split"))) return {};
  try {
    const auto is_small_enough = [](const Fact& fact) { return is_indexable(&fact); };
    if (!std::ranges::all_of(request.inputs, is_indexable) ||
        !std::ranges::all_of(request.outputs, is_small_enough))
      throw Undetermined{};
    return kind->describe(request);
  } catch (const Undetermined&) {
    if (node.def->run != nullptr) return {};
    fail(ErrorCode::limit_exceeded, "a tensor on the GPU may have at most {} elements", kMaxElements);
  }
}

bool is_gpu_float(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
}

Grid grid_of(IntSpan shape, const std::vector<Ints>& strides) {
  Grid grid{.rank = 0, .count = static_cast<uint32_t>(element_count(shape))};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool joins_last = grid.rank > 0;
    for (size_t i = 0; joins_last && i < strides.size(); ++i)
      joins_last = grid.strides[i][grid.rank - 1] == strides[i][axis] * shape[axis];
    if (!joins_last) {
      if (grid.rank == kMaxAxes) throw Undetermined{};
      grid.sizes[grid.rank++] = 1;
    }
    grid.sizes[grid.rank - 1] *= static_cast<uint32_t>(shape[axis]);
    for (size_t i = 0; i < strides.size(); ++i)
      grid.strides[i][grid.rank - 1] = static_cast<int32_t>(strides[i][axis]);
  }
  grid.rank = std::max(grid.rank, 1);
  return grid;
}

StridedLayout::StridedLayout(const BindRequest& request, const StridedInput& input) {
  const Shape stored = request.input_shape(input.values);
  shape = to_shape(input.shape_from(to_dims(stored)));
  strides = strides_of(stored);
  if (input.heads) {
    strides.insert(strides.end() - 1, input.heads->depth);
    start = input.heads->first;
  }
  strides = permuted(strides, input.permutation);
  if (input.part < 0) return;
  start += input.part * strides.front();
  strides.erase(strides.begin());
}

std::vector<Operand> inputs_of(const BindRequest& request) {
  std::vector<Operand> operands;
  for (size_t i = 0; i < request.inputs.size(); ++i)
    operands.push_back(request.has_input(i) ? Operand::input(i) : Operand());
  return operands;
}

}  // namespace planish::cuda
