// The backend's own operators, which lowering emits. Images have their channels last.
#pragma once

#include "backends/cuda/kernels/work.hpp"
#include "ops/nn/window.hpp"
#include "passes/fusion/attention.hpp"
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
  size_t choice = 0;
  /// It holds only for these.
  Shape data_shape, weights_shape;
  PLANISH_FIELDS(recipe, choice, data_shape, weights_shape)
};

/// A MatMul of matrices or stacks of them, a convolution, or a pool, which has no weights.
struct LayerParams {
  InputRef data;
  InputRef weights{};
  PostOps post_ops{};
  std::optional<WindowParams> window{};
  /// Multiplies the sums of a MatMul.
  float scale = 1;
  bool allows_tf32 = false;
  std::optional<Tuning> tuning{};
  PLANISH_FIELDS(data, weights, post_ops, window, scale, allows_tf32, tuning)
};

namespace ops {

inline constexpr BackendOp<LayerParams> kMatMul{"planish.cuda::MatMul"};
inline constexpr BackendOp<LayerParams> kConv{"planish.cuda::Conv"};
inline constexpr BackendOp<LayerParams> kPool{"planish.cuda::Pool"};
/// It has no groups of heads, and no past.
inline constexpr BackendOp<AttentionParams> kAttention{"planish.cuda::Attention"};
/// Its program is a `Chain`.
inline constexpr BackendOp<MapParams> kMap{"planish.cuda::Map"};

}  // namespace ops

/// Of a MatMul or a Conv of ours; nothing for null or any other node.
inline std::optional<LayerParams> weighted_layer(const Node* node) {
  return node != nullptr && node->is(ops::kConv) ? ops::kConv.match(node) : ops::kMatMul.match(node);
}

}  // namespace planish::cuda
