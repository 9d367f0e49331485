// The backend's own operators, which lowering emits and the steps run. Data is float32 unless int8 is named,
// and images have their channels last.
#pragma once

#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "backends/cpu/int8/kernels/int8.hpp"
#include "ops/nn/recurrent.hpp"
#include "ops/nn/window.hpp"
#include "ops/vision/regions.hpp"
#include "passes/fusion/cache_append.hpp"
#include "passes/fusion/post_ops.hpp"
#include "passes/fusion/program.hpp"

namespace planish::cpu {

/// Weights that are (code - zero) * scale, with a scale for each block of a column: see `BlockWeights`.
struct BlockQuantisation {
  int64_t bits = 0;
  int64_t block_size = 0;
  InputRef scales{};
  /// uint8 or float32. Without it, every block has `common_zero`.
  InputRef zeros{};
  float common_zero = 0;
  /// Whether the model allows the data to be rounded to int8.
  bool may_round = false;
  PLANISH_FIELDS(bits, block_size, scales, zeros, common_zero, may_round)
};

/// The weights of a layer, in the order in which its kernel reads them.
struct PackedWeights {
  /// The name of a `WeightFormat`.
  std::string format;
  InputRef values;
  /// Of the layer's input and of its result.
  int64_t channels = 0, columns = 0;
  std::optional<BlockQuantisation> blocks{};
  /// For clipped int8 weights: the starts of `Outliers`, and then its list.
  InputRef outliers{};
  /// For float32 weights that may be multiplied in pairs: see `pairing_table`.
  InputRef pairing{};
  /// For int8 rows: see `Smoothed::terms`.
  InputRef smoothing{};
  /// Whether these float32 weights are to be rounded to integers at the end of lowering.
  bool awaits_rounding = false;
  PLANISH_FIELDS(format, values, channels, columns, blocks, outliers, pairing, smoothing, awaits_rounding)
};

/// How a convolution is computed, and so how its weights are arranged.
enum class ConvMethod : uint8_t { indirect, depthwise, winograd2, winograd4, winograd_1d, winograd_strided };

struct Convolution {
  Window window;
  int64_t groups = 1;
  ConvMethod method = ConvMethod::indirect;
  /// For Winograd's method on floats: see `WinogradGuard`.
  InputRef guard_gains{};
  PLANISH_FIELDS(window, groups, method, guard_gains)
};

/// How the int32 sums of an int8 layer become its result, before any post-operation: see `OutputStage`.
struct Int8Params {
  /// int32, a padded row for each `OutputStage::Term`.
  InputRef terms;
  InputRef data_zero_point{};
  /// One, or one for each column.
  InputRef scale{};
  bool has_weight_zero_points = false;
  /// int32, float32, int8 or uint8. The last two are made with `result`, whose scale is already in `scale`.
  DType result_type = DType::int32;
  QuantParams result{};
  PLANISH_FIELDS(terms, data_zero_point, scale, has_weight_zero_points, result_type, result)
};

/// The channels of several tensors, side by side. With `scale`, each then becomes Relu(x * scale + shift).
struct JoinedData {
  struct Piece {
    InputRef values;
    /// Among that tensor's channels.
    int64_t first = 0, count = 0;
    PLANISH_FIELDS(values, first, count)
  };

  std::vector<Piece> pieces;
  InputRef scale{}, shift{};
  PLANISH_FIELDS(pieces, scale, shift)
};

/// A dense layer, data[..., channels] times weights[channels, columns]; or a convolution.
struct GemmParams {
  int64_t groups() const { return convolution ? convolution->groups : 1; }
  ConvMethod method() const { return convolution ? convolution->method : ConvMethod::indirect; }
  bool is_float_dense() const { return !convolution && !int8 && !weights.blocks; }

  InputRef data;
  PackedWeights weights;
  /// A bias is padded to `padded_bias_size`. A convolution of floats always has one.
  PostOps post_ops{};
  std::optional<Convolution> convolution{};
  std::optional<Int8Params> int8{};
  /// [batch, 1..., channels], by which a float dense layer first multiplies its data, as in squeeze-excite.
  InputRef gates{};
  /// Whether the data is likely to be mostly zeros, and the weights are finite.
  bool skips_zeros = false;
  /// bool, [batch, tokens]. Where it is false, a float dense layer leaves its result unwritten.
  InputRef live_rows{};
  /// What a float dense layer multiplies in place of `data`, which is then the first piece.
  std::optional<JoinedData> joined{};
  /// With packed bf16 weights, the data may be bfloat16. So may the result, and then its residual is too.
  bool has_bf16_result = false;
  PLANISH_FIELDS(data, weights, post_ops, convolution, int8, gates, skips_zeros, live_rows, joined,
                 has_bf16_result)
};

/// Data[rows, channels] times the matrices that `choices`, int64 [rows, count], names for each row.
struct GroupedGemmParams {
  InputRef data;
  /// Each of the `groups` matrices is padded to whole panels.
  PackedWeights weights;
  InputRef choices;
  int64_t groups = 0;
  PLANISH_FIELDS(data, weights, choices, groups)
};

/// A depthwise convolution, or one whose groups have a few channels. In a bottleneck block it also does the
/// 1x1 convolutions on either side. Without a projection, output 1 can give the mean of each row of pixels.
struct DepthwiseParams {
  struct Pointwise {
    PackedWeights weights;
    PostOps post_ops;
    PLANISH_FIELDS(weights, post_ops)
  };

  InputRef data;
  /// [channels of a group, taps, channels].
  InputRef weights;
  /// It has a bias, and no residual.
  PostOps post_ops;
  Window window;
  int64_t channels = 0, groups = 0;
  /// The width that its result is expected to have, or 0.
  int64_t typical_width = 0;
  std::optional<Pointwise> expansion{}, projection{};
  PLANISH_FIELDS(data, weights, post_ops, window, channels, groups, typical_width, expansion, projection)
};

/// An inverted-residual block from bytes to bytes: a 1x1, a depthwise and a 1x1 convolution. Each has the
/// block's input as its `data`, but reads the result of the one before.
struct Int8BottleneckParams {
  std::array<GemmParams, 3> layers;
  PLANISH_FIELDS(layers)
};

/// Spreads the channels of each pixel over a block of `strides` pixels. Along an axis where `splits` is not
/// 0, the block is cut in two after that many. Each piece of the block has its own input, in row-major order.
struct InterleaveParams {
  std::vector<InputRef> pieces;
  Ints strides, splits;
  PLANISH_FIELDS(pieces, strides, splits)
};

/// Pools float32, int8 or uint8.
struct PoolParams {
  InputRef data;
  /// Without one, the window is the whole image.
  std::optional<Window> window{};
  bool is_max = false;
  bool counts_pads = false;
  /// Of the data and of the result, for a mean of 8-bit values.
  std::array<QuantParams, 2> quant_params{};
  PLANISH_FIELDS(data, window, is_max, counts_pads, quant_params)
};

/// RoiAlign that averages. `images` are int64.
struct RoiAlignParams {
  InputRef data, regions, images;
  AlignOptions options;
  int64_t height = 1, width = 1;
  PLANISH_FIELDS(data, regions, images, options, height, width)
};

/// MatMul of two tensors that arrive at run time.
struct MatMulParams {
  StridedInput a, b;
  PLANISH_FIELDS(a, b)
};

/// The part of an RNN, GRU or LSTM that must go step by step. Its outputs are the operator's.
struct RecurrenceParams {
  /// X times W with the biases, [steps, batch, directions * gates * hidden].
  InputRef projected;
  /// R. Each direction is padded to whole panels, and so are a GRU's gates if `resets_state`.
  PackedWeights weights;
  /// A GRU's bias of R, where its reset gate scales that.
  InputRef bias;
  InputRef lengths, initial_hidden, initial_cell, peepholes;
  Recurrence::Cell cell = Recurrence::Cell::rnn;
  int64_t directions = 1;
  bool is_reversed = false;
  /// Whether a GRU's reset gate scales the state before R, and not the product after it.
  bool resets_state = false;
  bool input_forget = false;
  float clip = 0;
  /// Three for each direction.
  std::vector<Operation> activations{};
  PLANISH_FIELDS(projected, weights, bias, lengths, initial_hidden, initial_cell, peepholes, cell, directions,
                 is_reversed, resets_state, input_forget, clip, activations)
};

/// Gives bool [batch, tokens], which is true for one span of each sequence. No other token reaches an output.
struct LiveTokensParams {
  /// An attention's, [batch, ..., queries, tokens].
  struct Mask {
    InputRef values;
    /// Whether the queries are these tokens too, so that only the live ones count.
    bool has_own_queries = false;
    bool zeroes_nan = false;
    /// A key is hidden if its mask lies this far below the largest of the row.
    float depth = 0;
    PLANISH_FIELDS(values, has_own_queries, zeroes_nan, depth)
  };

  /// [batch, tokens, channels].
  InputRef data;
  std::vector<Mask> masks;
  /// Each has a number for each token, and makes it live unless that is zero.
  std::vector<InputRef> weights;
  /// Tokens that are read by their position. Negative ones count from the end.
  Ints positions;
  PLANISH_FIELDS(data, masks, weights, positions)
};

/// Each 8-bit value picks one of the 256 in a table.
struct LookupParams {
  InputRef data, table;
  PLANISH_FIELDS(data, table)
};

/// The sum or the product of two 8-bit tensors of one shape.
struct Int8BinaryParams {
  InputRef a, b;
  /// Of `a`, `b` and the result.
  std::array<QuantParams, 3> quant_params;
  /// In units of the result's scale.
  Clamp clamp;
  DType result_type;
  bool multiplies = false;
  PLANISH_FIELDS(a, b, quant_params, clamp, result_type, multiplies)
};

/// Interpolates an 8-bit image. The node also has the inputs and attributes of a Resize.
struct Int8ResizeParams {
  /// Of the data and of the result.
  std::array<QuantParams, 2> quant_params;
  DType result_type;
  PLANISH_FIELDS(quant_params, result_type)
};

namespace ops {

inline constexpr BackendOp<GemmParams> kGemm{"planish.cpu::Gemm"};
inline constexpr BackendOp<GroupedGemmParams> kGroupedGemm{"planish.cpu::GroupedGemm"};
inline constexpr BackendOp<DepthwiseParams> kDepthwise{"planish.cpu::Depthwise"};
inline constexpr BackendOp<InterleaveParams> kInterleave{"planish.cpu::Interleave"};
inline constexpr BackendOp<PoolParams> kPool{"planish.cpu::Pool"};
inline constexpr BackendOp<RoiAlignParams> kRoiAlign{"planish.cpu::RoiAlign"};
inline constexpr BackendOp<MapParams> kMap{"planish.cpu::Map"};
inline constexpr BackendOp<MatMulParams> kMatMul{"planish.cpu::MatMul"};
inline constexpr BackendOp<AttentionParams> kAttention{"planish.cpu::Attention"};
inline constexpr BackendOp<AppendParams> kAppend{"planish.cpu::Append"};
inline constexpr BackendOp<LiveTokensParams> kLiveTokens{"planish.cpu::LiveTokens"};
inline constexpr BackendOp<RecurrenceParams> kRecurrence{"planish.cpu::Recurrence"};
inline constexpr BackendOp<LookupParams> kLookup{"planish.cpu::Lookup"};
inline constexpr BackendOp<Int8BinaryParams> kInt8Binary{"planish.cpu::Int8Binary"};
inline constexpr BackendOp<Int8BottleneckParams> kInt8Bottleneck{"planish.cpu::Int8Bottleneck"};
inline constexpr BackendOp<Int8ResizeParams> kInt8Resize{"planish.cpu::Int8Resize"};

}  // namespace ops

}  // namespace planish::cpu
