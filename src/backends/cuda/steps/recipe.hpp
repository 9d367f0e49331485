// Turns a node with concrete shapes into launches. It is plain code that needs no GPU.
#pragma once

#include "backends/cuda/kernels/work.hpp"
#include "ops/registry.hpp"
#include "runtime/backend.hpp"

namespace planish::cuda {

/// The backend's own operators, whose images have their channels last. A Product or Conv has the inputs
/// `kData` to `kResidual`, an `activation`, and `tf32` if that is allowed.
namespace ops {
/// MatMul of matrices, times its `scale` if it has one.
inline constexpr std::string_view kMatMul = "planish.cuda::Product";
/// Conv's or ConvTranspose's attributes, `channels`, `columns`, and the `kind` of its `SlidingWindow`.
inline constexpr std::string_view kConv = "planish.cuda::Conv";
/// MaxPool's or AveragePool's attributes, and the `kind` of its `SlidingWindow`.
inline constexpr std::string_view kPool = "planish.cuda::Pool";
/// See `fuse_attention_as`. Inputs 0 to 2 are first transposed by `perm0` to `perm2`, and the result by
/// `perm`.
inline constexpr std::string_view kAttention = "planish.cuda::Attention";
/// A `Chain`, whose result has the type `to`.
inline constexpr std::string_view kMap = "planish.cuda::Map";
}  // namespace ops

/// Where a launch finds one tensor.
struct Operand {
  enum class In : uint8_t { nothing, input, output, table, scratch };

  In in = In::nothing;
  /// In scratch memory, an offset in bytes.
  size_t index = 0;

  static Operand input(size_t i) { return {In::input, i}; }
  static Operand output(size_t i = 0) { return {In::output, i}; }
};

struct Launch {
  Work work;
  std::vector<Operand> inputs;
  Operand output = Operand::output();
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
};

using Recipes = std::vector<Recipe>;

/// The best first. A library may turn down any but the last. None if the node is left to the CPU.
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
StepKinds product_steps();
StepKinds row_steps();

bool is_gpu_float(DType dtype);

/// With as few axes as will do. Throws `Undetermined` if that is too many.
Grid grid_of(IntSpan shape, const std::vector<Ints>& strides);

/// Strides and offsets count elements.
Copy copy_of(DType dtype, IntSpan shape, const Ints& from_strides, const Ints& to_strides, int64_t from = 0,
             int64_t to = 0);

/// The inputs that a request has, as operands.
std::vector<Operand> inputs_of(const BindRequest& request);

}  // namespace planish::cuda
