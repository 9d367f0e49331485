// Turns a node with concrete shapes into launches. It is plain code that needs no GPU.
#pragma once

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/operators.hpp"
#include "ops/registry.hpp"
#include "runtime/backend.hpp"

namespace planish::cuda {

/// Where a launch finds one tensor.
struct Operand {
  enum class In : uint8_t { nothing, input, output, table, scratch };

  In in = In::nothing;
  size_t index = 0;
  /// In bytes.
  size_t offset = 0;

  static Operand input(size_t i) { return {In::input, i}; }
  static Operand input(InputRef ref) { return ref ? input(ref.index) : Operand(); }
  static Operand output(size_t i = 0) { return {In::output, i}; }
};

struct Launch {
  Work work;
  std::vector<Operand> inputs;
  Operand output = Operand::output();
  Operand second_output{};
};

/// One way to do a node.
struct Recipe {
  Operand add_table(Tensor table);
  Operand add_scratch(int64_t count, DType dtype);

  std::string kernel{};
  std::vector<Launch> launches{};
  double flops = 0;
  std::vector<Tensor> tables{};
  size_t scratch_bytes = 0;
  /// As in `AlgorithmChoice`.
  bool may_compile = false;
};

using Recipes = std::vector<Recipe>;

/// The best first. All but the last call a library, which may turn them down; the last reads every input that
/// they do. None if the node is left to the CPU.
Recipes recipes_for(const BindRequest& request);

/// Whether there are recipes for this node, at most sizes.
bool has_kernel(const InferContext& ctx);

/// The first call registers the backend's operators.
void register_own_operators();

// What the families of steps share.

struct StepKind {
  std::string_view qualified_op;
  /// It may throw `Undetermined` to leave the node to the CPU.
  Recipes (*describe)(const BindRequest&);
  bool takes_any_type = false;
  /// For the backend's own operators, which have no reference kernel.
  void (*infer)(InferContext&) = nullptr;
  /// Turns down what can be told without sizes, so that `inspect` can tell it too.
  bool (*suits)(const InferContext&) = nullptr;
};

using StepKinds = std::vector<StepKind>;

StepKinds movement_steps();
StepKinds matmul_steps();
StepKinds window_steps();
StepKinds attention_steps();
StepKinds decoder_steps();
StepKinds row_steps();

bool is_gpu_float(DType dtype);

/// With as few axes as will do. Throws `Undetermined` if that is too many.
Grid grid_of(IntSpan shape, const std::vector<Ints>& strides);

/// Where the elements of an input lie, as its kernel sees them.
struct StridedLayout {
  StridedLayout(const BindRequest& request, const StridedInput& input);

  Shape shape;
  Ints strides;
  int64_t start = 0;
};

/// Strides and offsets count elements.
Work copy_of(DType dtype, IntSpan shape, const Ints& from_strides, const Ints& to_strides, int64_t from = 0,
             int64_t to = 0);

/// The inputs that a request has, as operands.
std::vector<Operand> inputs_of(const BindRequest& request);

}  // namespace planish::cuda
