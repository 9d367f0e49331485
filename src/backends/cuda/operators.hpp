// The backend's own operators, which lowering emits. Images have their channels last.
#pragma once

#include "backends/cuda/kernels/work.hpp"
#include "ops/nn/window.hpp"
#include "passes/fusion/cache_append.hpp"
#include "passes/fusion/post_ops.hpp"
#include "passes/fusion/program.hpp"

namespace planish::cuda {

/// What makes a layer a convolution or a pool.
struct WindowParams {
  SlidingWindow::Kind kind = SlidingWindow::Kind::max;
  Window window;
  /// A pool has none of these.
  int64_t groups = 1, channels = 0, columns = 0;
  PLANISH_FIELDS(kind, window, groups, channels, columns)
};

/// The quickest way that was found by timing.
struct Tuning {
  size_t recipe = 0;
  /// Among the algorithms that the library offers for that recipe.
  size_t rank = 0;
  /// It holds only for these.
  Shape data_shape, weights_shape;
  PLANISH_FIELDS(recipe, rank, data_shape, weights_shape)
};

/// A MatMul of matrices or stacks of them, a convolution, or a pool, which has no weights.
struct LayerParams {
  InputRef data;
  InputRef weights{};
  PostOps post_ops{};
  std::optional<WindowParams> window{};
  /// Multiplies the sums of a MatMul.
  float scale = 1;
  /// Whether a MatMul's weights are [columns, depth], which is the order that tensor cores and cuDNN prefer.
  bool transposes_weights = false;
  /// Whether a MatMul of 16-bit floats has its result, bias and residual in float32.
  bool widens = false;
  bool allows_tf32 = false;
  /// Whether the sizes are fixed, so that cuDNN would compile an engine for them only once.
  bool may_compile = false;
  std::optional<Tuning> tuning{};
  PLANISH_FIELDS(data, weights, post_ops, window, scale, transposes_weights, widens, allows_tf32, may_compile,
                 tuning)
};

/// (data - zero point) * (weights - their zero points), in int8. With a scale it goes on in float32.
struct IntegerMatMulParams {
  InputRef data;
  /// [pitch, depth], and `terms`, as `IntegerEpilogue` has them.
  InputRef weights, terms;
  int64_t columns = 0;
  bool has_weight_zero_points = false;
  /// Of the data as the model had it, from which `data_shift` has been taken.
  InputRef zero_point{};
  int32_t data_shift = 0;
  /// One, or one for each column.
  InputRef scale{};
  PostOps post_ops{};
  PLANISH_FIELDS(data, weights, terms, columns, has_weight_zero_points, zero_point, data_shift, scale,
                 post_ops)
};

/// Layer or RMS normalisation of data + residual, whose inputs may be of any float types. A second output is
/// that sum.
struct NormParams {
  InputRef data, residual, scale, bias;
  /// The first of the axes that make a row.
  size_t axis = 0;
  float epsilon = 0;
  bool subtracts_mean = true;
  DType result_type = DType::undefined, sum_type = DType::undefined;
  PLANISH_FIELDS(data, residual, scale, bias, axis, epsilon, subtracts_mean, result_type, sum_type)
};

/// A dense copy of an image, with zeros added to its last axis.
struct ChannelPaddingParams {
  StridedInput image;
  int64_t channels = 0;
  DType result_type = DType::undefined;
  PLANISH_FIELDS(image, channels, result_type)
};

namespace ops {

inline constexpr BackendOp<LayerParams> kMatMul{"planish.cuda::MatMul"};
inline constexpr BackendOp<LayerParams> kConv{"planish.cuda::Conv"};
inline constexpr BackendOp<LayerParams> kPool{"planish.cuda::Pool"};
inline constexpr BackendOp<IntegerMatMulParams> kIntegerMatMul{"planish.cuda::IntegerMatMul"};
inline constexpr BackendOp<ChannelPaddingParams> kPadChannels{"planish.cuda::PadChannels"};
inline constexpr BackendOp<NormParams> kNorm{"planish.cuda::Norm"};
/// It has no sinks and no softcap. The result has the type of the queries.
inline constexpr BackendOp<AttentionParams> kAttention{"planish.cuda::Attention"};
/// The same at fixed sizes, for which cuDNN may compile an engine.
inline constexpr BackendOp<AttentionParams> kFixedAttention{"planish.cuda::FixedAttention"};
inline constexpr BackendOp<AppendParams> kAppend{"planish.cuda::Append"};
/// Makes a dense tensor of what is read.
inline constexpr BackendOp<StridedInput> kCopy{"planish.cuda::Copy"};
/// Its program is a `Chain`.
inline constexpr BackendOp<MapParams> kMap{"planish.cuda::Map"};

}  // namespace ops

/// Of a MatMul or a Conv of ours; nothing for null or any other node.
inline std::optional<LayerParams> weighted_layer(const Node* node) {
  return node != nullptr && node->is(ops::kConv) ? ops::kConv.match(node) : ops::kMatMul.match(node);
}

}  // namespace planish::cuda
