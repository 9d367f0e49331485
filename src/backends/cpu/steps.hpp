// The nodes that have fast kernels: the backend's own operators, which lowering emits, and standard ones.
#pragma once

#include "ops/registry.hpp"
#include "runtime/backend.hpp"

namespace planish::cpu {

inline constexpr std::string_view kDomain = "planish.cpu";

/// Operands and result are float32 unless bytes are named, and images have their channels last. Where an
/// operator takes `Epilogue`'s inputs and attributes, its own inputs are the data and the packed weights.
namespace ops {
/// x[..., k] times weights[k, `columns`], with an epilogue. Input `kDenseGates`, [batch, 1..., k], scales x
/// first.
inline constexpr std::string_view kDense = "planish.cpu::Dense";
/// A Dense whose weights are `BlockWeights`: codes, and inputs `kBlockScales` and perhaps `kBlockZeros`.
inline constexpr std::string_view kBlockDense = "planish.cpu::BlockDense";
/// [rows, `K`] times the one of `groups` matrices that each of input `kGroupChoices`, int64 [rows, choices],
/// names. The weights are those of a Dense or a BlockDense, with each group padded to whole panels.
inline constexpr std::string_view kGroupedDense = "planish.cpu::GroupedDense";
/// Conv's attributes, `channels`, `columns` and a `ConvMethod`, with an epilogue. Winograd's method also has
/// the `gains` of its guard.
inline constexpr std::string_view kConv = "planish.cpu::Conv";
/// A depthwise Conv or one of narrow groups, perhaps with an expanding Dense before it and a projecting one
/// after, line by line.
inline constexpr std::string_view kDepthwise = "planish.cpu::Depthwise";
/// Spreads the channels of each pixel over a block of `strides` pixels. Along an axis where `splits` is not
/// 0, the block is cut in two after that many; each piece of it then has an input of its own, in row-major
/// order.
inline constexpr std::string_view kInterleave = "planish.cpu::Interleave";
/// MaxPool's or AveragePool's attributes, or none for the whole image, and `is_max`. It takes bytes too, and
/// for their mean has two `quant_params`.
inline constexpr std::string_view kPool = "planish.cpu::Pool";
/// A `Program` on operands that broadcast.
inline constexpr std::string_view kMap = "planish.cpu::Map";
/// MatMul, whose operands are first transposed by `perm0` and `perm1`.
inline constexpr std::string_view kMatMul = "planish.cpu::MatMul";
/// Softmax(q * k * `scale` + mask) * v. Inputs 0 to 2 are first transposed likewise, and the result by
/// `perm`. Each head of the keys and values serves `group` heads of the queries.
inline constexpr std::string_view kAttention = "planish.cpu::Attention";
/// The recurrent half of a plain LSTM or GRU.
inline constexpr std::string_view kRecurrence = "planish.cpu::Recurrence";
/// A Dense or, with `kernel_shape`, a Conv of bytes. `OutputStage` lists its other inputs.
inline constexpr std::string_view kIntegerProduct = "planish.cpu::IntegerProduct";
/// Each byte of input 0 picks one of the 256 of input 1.
inline constexpr std::string_view kLookup = "planish.cpu::Lookup";
/// The sum of two tensors of bytes of one shape, by three `quant_params`, with a clamp as its activation.
inline constexpr std::string_view kByteAdd = "planish.cpu::ByteAdd";
}  // namespace ops

inline constexpr size_t kGroupChoices = 2;
inline constexpr size_t kDenseGates = 4;
inline constexpr size_t kBlockScales = 4;
inline constexpr size_t kBlockZeros = 5;
/// Each of these inputs of a Depthwise is a packed matrix, and the next one its bias.
inline constexpr size_t kExpansion = 4;
inline constexpr size_t kProjection = 6;

/// Earlier keys and values of an Attention, [..., tokens, size]. Given these, it appends inputs 1 and 2 to
/// them, attends to the whole, and gives that back as outputs 1 and 2.
inline constexpr size_t kPastKeys = 4;
inline constexpr size_t kPastValues = 5;

/// How a convolution is computed, and so how its weights are packed.
enum class ConvMethod : uint8_t { indirect, depthwise, winograd2, winograd4, winograd_1d };

/// Returns an empty call for a node that it leaves to the reference kernel.
using Bind = Call (*)(const BindRequest&);

struct StepKind {
  std::string_view qualified_op;
  Bind bind;
  /// For the backend's own operators, which have no reference kernel.
  void (*infer)(InferContext&) = nullptr;
  size_t most_outputs = 1;
};

using StepKinds = std::vector<StepKind>;

/// Part of the elementwise steps, which bind every Cast.
Call bind_float16_cast(const BindRequest& request);

StepKinds attention_steps();
StepKinds block_product_steps();
StepKinds byte_steps();
StepKinds convolution_steps();
StepKinds depthwise_steps();
StepKinds grouped_product_steps();
StepKinds integer_matmul_steps();
StepKinds integer_product_steps();
StepKinds map_steps();
StepKinds movement_steps();
StepKinds pooling_steps();
StepKinds product_steps();
StepKinds recurrent_steps();
StepKinds row_steps();
StepKinds tree_steps();

}  // namespace planish::cpu
