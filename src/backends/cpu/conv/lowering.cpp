// Convolution, transposed convolution and pooling.
#include <cmath>

#include "backends/cpu/conv/depthwise_rows.hpp"
#include "backends/cpu/conv/geometry.hpp"
#include "backends/cpu/conv/layout_choice.hpp"
#include "backends/cpu/conv/phases.hpp"
#include "backends/cpu/conv/winograd.hpp"
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/lowering.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/steps.hpp"
#include "base/convert.hpp"
#include "ops/support/spelling.hpp"

namespace planish::cpu {
namespace {

// The fast kernel lists every tap, even of a window that is nearly all padding.
constexpr int64_t kMaxPoolTaps = 1 << 20;
// Of an image whose size the build does not know.
constexpr int64_t kUsualSide = 28;

bool all_are(IntSpan values, int64_t wanted) {
  return std::ranges::all_of(values, [=](int64_t value) { return value == wanted; });
}

constexpr ConvolutionCosts kFloatCosts{.direct_rate = machine::kFloatMultiplyAddsPerCycle,
                                       .winograd_rate = machine::kFloatMultiplyAddsPerCycle,
                                       .weight_bytes = 4,
                                       .point_bytes = 4};
// After a ReLU the direct method skips the zeros, and the transformed tiles have none.
constexpr ConvolutionCosts kSparseCosts{.direct_rate = 2 * machine::kFloatMultiplyAddsPerCycle,
                                        .winograd_rate = machine::kFloatMultiplyAddsPerCycle,
                                        .weight_bytes = 4,
                                        .point_bytes = 4};
// Winograd's method stays in float32.
constexpr ConvolutionCosts kBf16Costs{.direct_rate = machine::kPairMultiplyAddsPerCycle,
                                      .winograd_rate = machine::kFloatMultiplyAddsPerCycle,
                                      .weight_bytes = 2,
                                      .point_bytes = 4};

/// What every one of Winograd's kernels needs.
bool has_winograd_form(int64_t groups, const Window& window, const Tensor& weights) {
  // Narrower groups would multiply part of a vector, and so gain nothing.
  constexpr int64_t kGroupUnit = kPanel / 2;
  const int64_t columns = weights.dim(0), depth = weights.dim(1);
  if (!all_are(window.strides, 1) || columns % kPanel != 0) return false;
  if (groups == 1) return depth % kPanel == 0;
  return groups * depth == columns && depth % kGroupUnit == 0 && winograd_columns(columns, groups) > 0;
}

/// The longer of doing the arithmetic and of reading the weights from memory.
double gemm_cycles(double rows, int64_t weight_count, bool is_transformed, const ConvolutionCosts& costs) {
  const auto weights = static_cast<double>(weight_count);
  const double bytes = weights * (is_transformed ? costs.point_bytes : costs.weight_bytes);
  const double rate = is_transformed ? costs.winograd_rate : costs.direct_rate;
  return std::max(rows * weights / rate, bytes / machine::kMemoryBytesPerCycle);
}

double estimated_cycles(ConvMethod method, const Shape& output, int64_t channels, int64_t groups,
                        const ConvolutionCosts& costs) {
  const int64_t size = method == ConvMethod::winograd4 ? 4 : method == ConvMethod::winograd2 ? 2 : 1;
  const auto tiles = static_cast<double>(output[0] * ceil_div(output[2], size) * ceil_div(output[3], size));
  const int64_t points = (size + 2) * (size + 2);
  const double transforms =
      size == 1 ? 0 : tiles * static_cast<double>(points * (groups * channels + output[1])) * 0.5;
  return gemm_cycles(tiles, points * channels * output[1], size > 1, costs) + transforms;
}

ConvMethod cheapest_1d_method(const Convolution& convolution, const Tensor& weights,
                              const Shape& typical_output, const ConvolutionCosts& costs) {
  const Window& window = convolution.window;
  if (convolution.groups != 1 || !has_winograd_form(1, window, weights)) return ConvMethod::indirect;
  constexpr int64_t kUsualLength = 256;
  const double batch = typical_output.empty() ? 1 : static_cast<double>(typical_output[0]);
  const int64_t length = typical_output.empty() ? kUsualLength : typical_output[2];
  const KernelPieces pieces(weights.dim(2));
  const int64_t dilation = window.dilations[0];
  if (dilation > kMaxDilation1d) return ConvMethod::indirect;
  const double tiles = batch * static_cast<double>(pieces.tiles(length, dilation));
  const int64_t matrix = weights.dim(0) * weights.dim(1);
  const double direct = gemm_cycles(batch * static_cast<double>(length), weights.size(), false, costs);
  const double transforms = tiles * static_cast<double>(kPoints1d * (weights.dim(0) + weights.dim(1))) * 0.3;
  return gemm_cycles(tiles, kPoints1d * pieces.count * matrix, true, costs) + transforms < direct
             ? ConvMethod::winograd_1d
             : ConvMethod::indirect;
}

/// Its differences leave no zeros to skip, and a weight of zero would no longer hide a huge input.
bool suits_strided_winograd(const Convolution& convolution, const Tensor& weights,
                            const Shape& typical_output, const ConvolutionCosts& costs) {
  const Window& window = convolution.window;
  const int64_t columns = weights.dim(0), channels = weights.dim(1);
  if (convolution.groups != 1 || window.kernel != Ints{3, 3} || !all_are(window.strides, 2) ||
      !all_are(window.dilations, 1) || columns % kPanel != 0 || channels % kPanel != 0)
    return false;
  const Shape output = typical_output.empty() ? Shape{1, columns, kUsualSide, kUsualSide} : typical_output;
  const auto tiles = static_cast<double>(output[0] * ceil_div(output[2], 2) * ceil_div(output[3], 2));
  const double transforms = tiles * static_cast<double>(StridedTile::kProducts * (channels + columns)) * 0.2;
  return gemm_cycles(tiles, StridedTile::kProducts * channels * columns, true, costs) + transforms <
             0.9 * estimated_cycles(ConvMethod::indirect, output, channels, 1, costs) &&
         std::ranges::count(weights.values<float>(), 0.0F) * 1000 < weights.size();
}

/// Weights that are all whole numbers are a mask or a count, whose results must be exact. An infinite weight
/// would not survive the transform.
bool suits_winograd(const Tensor& weights) {
  const std::span<const float> values = weights.values<float>();
  return std::isfinite(row_kernels().sum(values.data(), weights.size())) &&
         std::ranges::any_of(values, [](float value) { return value != std::trunc(value); });
}

/// See `WinogradGuard`. A channel with next to no weights gets a gain of 0, and is ignored.
std::vector<float> guard_gains(const Tensor& weights) {
  constexpr double kMinEnergy = 1e-30;
  const int64_t depth = weights.size() / weights.dim(0);
  std::vector<float> gains;
  for (int64_t column = 0; column < weights.dim(0); ++column) {
    const float* const kernel = weights.data<float>() + column * depth;
    float energy = 0;
    gemm_kernels().dot_rows(kernel, kernel, depth, 1, depth, &energy);
    gains.push_back(energy > kMinEnergy ? 1 / energy : 0);
  }
  return gains;
}

/// Whether the groups are so small that a GEMM would fill only part of a vector with each.
bool has_narrow_groups(const Convolution& convolution, const Tensor& weights) {
  const int64_t channels = weights.dim(0), members = weights.dim(1);
  if (convolution.groups * members != channels) return false;
  const Window& window = convolution.window;
  const ConvAxis width{
      .kernel = window.kernel.back(), .stride = window.strides.back(), .dilation = window.dilations.back()};
  return members == 1 || DepthwiseRows::whole_width_tile(width, channels, members) != nullptr;
}

ConvMethod choose_method(const Convolution& convolution, const Tensor& weights, const Shape& typical_output,
                         bool may_be_inexact, Precision precision, bool has_zeros,
                         const machine::Target& target) {
  if (has_narrow_groups(convolution, weights)) return ConvMethod::depthwise;
  if (rounds_rows(precision)) return ConvMethod::indirect;
  const bool skips_zeros = has_zeros && target.skips_zeros && precision == Precision::fp32 &&
                           convolution.groups == 1 && weights.rank() == 4 &&
                           std::min(weights.dim(0), weights.dim(1)) >= kSparseColumns;
  const ConvolutionCosts& costs = precision == Precision::bf16 ? kBf16Costs
                                  : skips_zeros                ? kSparseCosts
                                                               : kFloatCosts;
  const ConvMethod cheapest =
      !has_zeros && suits_strided_winograd(convolution, weights, typical_output, costs)
          ? ConvMethod::winograd_strided
      : weights.rank() == 3 ? cheapest_1d_method(convolution, weights, typical_output, costs)
                            : cheapest_method(convolution, weights, typical_output, costs);
  return cheapest != ConvMethod::indirect && may_be_inexact && suits_winograd(weights) ? cheapest
                                                                                       : ConvMethod::indirect;
}

Tensor packed_for(ConvMethod method, const Tensor& weights, int64_t groups, WeightStore& store) {
  if (method == ConvMethod::indirect) return store.convolution(weights, groups);
  if (method == ConvMethod::depthwise) return store.depthwise(weights);
  if (method == ConvMethod::winograd_strided) return store.winograd_strided(weights);
  if (method == ConvMethod::winograd_1d) return store.winograd_1d(weights);
  return store.winograd(weights, method == ConvMethod::winograd2 ? 2 : 4, groups);
}

/// On a channels-last image. `source` is the value that the result stands for, if the graph has one.
ValueId convolve(Builder& builder, ValueId image, const Tensor& weights, const Tensor* bias,
                 Convolution convolution, Packing& packing, Precision precision, ValueId source) {
  const Window& window = convolution.window;
  const int64_t groups = convolution.groups, channels = weights.dim(1) * groups, columns = weights.dim(0);
  const PostOps post_ops{.bias = builder.add_constant(padded_bias(bias, columns))};
  if (groups == 1 && all_are(window.kernel, 1) && all_are(window.strides, 1) && all_are(window.pads, 0)) {
    const ValueId packed = builder.add_constant(packing.store.convolution(weights, 1));
    return ops::kGemm
        .emit(builder,
              {image, packing.layer_weights(builder, packed, 1, channels, columns, precision, source),
               post_ops})
        .front();
  }

  const Shape typical = source < packing.typical_shapes.size() ? packing.typical_shapes[source] : Shape();
  const bool may_be_inexact = packing.allows_winograd && packing.may_be_inexact(source);
  convolution.method = choose_method(convolution, weights, typical, may_be_inexact, precision,
                                     is_rectified(builder, image), packing.target);
  const ValueId packed = builder.add_constant(packed_for(convolution.method, weights, groups, packing.store));
  if (convolution.method == ConvMethod::depthwise) {
    const int64_t typical_width = typical.empty() ? 0 : typical.back();
    return ops::kDepthwise.emit(builder, {image, packed, post_ops, window, channels, groups, typical_width})
        .front();
  }
  if (convolution.method != ConvMethod::indirect && convolution.method != ConvMethod::winograd_strided)
    convolution.guard_gains = builder.add_constant(tensor_of(guard_gains(weights)));
  const PackedWeights layer = convolution.method == ConvMethod::indirect && groups == 1
                                  ? packing.layer_weights(builder, packed, element_count(window.kernel),
                                                          channels, columns, precision, source)
                                  : fp32_weights(packed, channels, columns);
  return ops::kGemm.emit(builder, {image, layer, post_ops, convolution}).front();
}

const Tensor* kernel_of(const Builder& builder, const Node& node) {
  const Tensor* const weights = float_weights(builder, node.inputs[1]);
  const bool has_fixed_bias = node.input(2) == kNoValue || builder.constant(node.input(2)) != nullptr;
  return weights != nullptr && weights->rank() <= kMaxSpatialAxes + 2 && has_fixed_bias ? weights : nullptr;
}

/// Output `q * stride + r` of a transposed convolution takes tap `r + t * stride` of input `q - t`. So it is
/// a plain convolution with a set of output channels for each r. These are its weights, for phases that all
/// have the same number of taps.
Tensor phase_weights(const Tensor& weights, const Window& window, const PhaseBox& phases) {
  const int64_t channels = weights.dim(0), columns = weights.dim(1);
  const size_t rank = window.rank();
  const Ints strides = strides_of(weights.shape());
  // The result is [phases..., columns, channels, taps...], with the taps in reverse.
  Shape box = phases.sizes;
  Ints from_strides(strides.begin() + 2, strides.end());
  box.insert(box.end(), {columns, channels});
  from_strides.insert(from_strides.end(), {strides[1], strides[0]});
  int64_t start = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis],
                  taps = ceil_div(window.kernel[axis] - phases.first[axis], stride);
    box.push_back(taps);
    from_strides.push_back(-stride * strides[axis + 2]);
    start += (phases.first[axis] + (taps - 1) * stride) * strides[axis + 2];
  }
  Shape shape(box.begin() + std::ssize(phases.sizes), box.end());
  shape[0] *= element_count(phases.sizes);
  Tensor result(DType::float32, shape);
  Ints to_strides = strides_of(box);
  // The copy is quicker with the long axes innermost.
  for (Ints* list : {&box, &from_strides, &to_strides})
    std::ranges::rotate(*list, list->end() - std::ssize(window.kernel));
  strided_copy(DType::float32, box, weights.data<float>() + start, from_strides, result.raw(), to_strides);
  return result;
}

}  // namespace

ConvMethod cheapest_method(const Convolution& convolution, const Tensor& weights, Shape typical_output,
                           const ConvolutionCosts& costs, bool allows_large_tiles) {
  const Window& window = convolution.window;
  const int64_t groups = convolution.groups;
  if (!has_winograd_form(groups, window, weights) || window.kernel != Ints{3, 3} ||
      !all_are(window.dilations, 1))
    return ConvMethod::indirect;
  if (typical_output.empty()) typical_output = {1, weights.dim(0), kUsualSide, kUsualSide};
  return std::ranges::min({ConvMethod::indirect, ConvMethod::winograd2,
                           allows_large_tiles ? ConvMethod::winograd4 : ConvMethod::winograd2},
                          {}, [&](ConvMethod method) {
                            return estimated_cycles(method, typical_output, weights.dim(1), groups, costs);
                          });
}

Ids lower_convolution(Builder& builder, const Node& node, Packing& packing) {
  const Tensor* const weights = node.is("Conv") ? kernel_of(builder, node) : nullptr;
  if (weights == nullptr) return {};
  const Convolution convolution{Window::of_convolution(node.attrs, spatial_sizes(weights->shape())),
                                node.attrs.get_int("group", 1)};
  if (prefers_planar(builder, node, convolution.window, weights, packing)) return {};
  // The rank of the data may be unknown, but must be that of the weights.
  const ValueId image = packing.layout.enter(builder, node.inputs[0], weights->rank());
  const ValueId result = convolve(builder, image, *weights, builder.constant(node.input(2)), convolution,
                                  packing, packing.options.precision.of(node), node.output());
  return {packing.layout.leave(builder, result)};
}

Ids lower_transposed_convolution(Builder& builder, const Node& node, Packing& packing) {
  const Tensor* const weights = node.is("ConvTranspose") ? kernel_of(builder, node) : nullptr;
  if (weights == nullptr || node.attrs.get_int("group", 1) != 1) return {};
  const Window window = Window::of_transposed_convolution(node.attrs, spatial_sizes(weights->shape()));
  if (window.padding != Window::Padding::given || !window.output_shape.empty() ||
      !all_are(window.dilations, 1))
    return {};

  const size_t rank = window.rank();
  Ints splits(rank), skipped(rank), pads(2 * rank), starts(rank), ends(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis], kernel = window.kernel[axis];
    if (stride > kernel) return {};
    const int64_t taps = ceil_div(kernel, stride);
    const int64_t surplus = taps * stride - kernel + window.pads[rank + axis] - window.output_padding[axis];
    if (surplus < 0) return {};
    // The phases from here on have one tap fewer. Filling that with zeros would make NaN of an infinity that
    // they do not read, so they get a convolution of their own.
    splits[axis] = kernel % stride;
    // Whole blocks of outputs that would be cropped are not computed.
    skipped[axis] = std::min(window.pads[axis] / stride, kernel / stride - 1);
    pads[rank + axis] = taps - 1;
    starts[axis] = window.pads[axis] - skipped[axis] * stride;
    ends[axis] = surplus == 0 ? INT64_MAX : -surplus;
  }
  const ValueId input = packing.layout.enter(builder, node.inputs[0], weights->rank());
  InterleaveParams interleave{.strides = window.strides, .splits = splits};
  for (const PhaseBox& phases : phase_boxes(window.strides, splits)) {
    const Tensor taps = phase_weights(*weights, window, phases);
    for (size_t axis = 0; axis < rank; ++axis) pads[axis] = taps.shape()[axis + 2] - 1 - skipped[axis];
    const Convolution phase{Window::of_convolution({{"pads", pads}}, spatial_sizes(taps.shape()))};
    interleave.pieces.emplace_back(convolve(builder, input, taps, builder.constant(node.input(2)), phase,
                                            packing, packing.options.precision.of(node), kNoValue));
  }
  ValueId image = ops::kInterleave.emit(builder, interleave).front();
  if (!all_are(starts, 0) || !all_are(ends, INT64_MAX)) {
    image = builder.op("Slice", {image, builder.add_ints(starts), builder.add_ints(ends),
                                 builder.add_ints(axis_range(1, rank + 1))});
  }
  return {packing.layout.leave(builder, image)};
}

Ids lower_depth_to_space(Builder& builder, const Node& node, Packing& packing) {
  if (!node.is("DepthToSpace") || node.attrs.get_string("mode", "DCR") != "DCR" ||
      !packing.layout.is_at_hand(builder, node.inputs[0], 4))
    return {};
  const InterleaveParams interleave{
      {packing.layout.enter(builder, node.inputs[0], 4)}, Ints(2, node.attrs.get_int("blocksize")), {0, 0}};
  return {packing.layout.leave(builder, ops::kInterleave.emit(builder, interleave).front())};
}

Ids lower_pool(Builder& builder, const Node& node, Packing& packing) {
  if (!node.is("MaxPool") && !node.is("AveragePool")) return {};
  const size_t rank = node.attrs.get_ints("kernel_shape").size();
  const DType dtype = builder.dtype(node.inputs[0]);
  if ((dtype != DType::float32 && !is_8_bit(dtype)) || rank > kMaxSpatialAxes ||
      element_count(node.attrs.get_ints("kernel_shape")) > kMaxPoolTaps ||
      builder.reader_count(node.output(1)) > 0)
    return {};
  const Window window = Window::of_pool(node.attrs);
  if (dtype == DType::float32 && prefers_planar(builder, node, window, nullptr, packing)) return {};
  const PoolParams pool{.data = packing.layout.enter(builder, node.inputs[0], rank + 2),
                        .window = window,
                        .is_max = node.is("MaxPool"),
                        .counts_pads = node.attrs.get_bool("count_include_pad")};
  return {packing.layout.leave(builder, ops::kPool.emit(builder, pool).front())};
}

}  // namespace planish::cpu
