// Operators that standardise groups of elements, then scale and shift them.
#include <algorithm>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/nn/convolution.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/elementwise.hpp"
#include "ops/support/numbers.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

double epsilon_of(const Attributes& attrs) {
  return attrs.get_float("epsilon", 1e-5F);
}

struct Standardised {
  Tensor values;
  Tensor means;
  Tensor inverse_deviations;
};

/// Splits input 0 into as many runs of neighbouring elements as a tensor of `statistics_shape` has.
Standardised standardise(const KernelContext& ctx, const Shape& statistics_shape, bool centres = true) {
  Standardised result{Tensor(DType::float64, ctx.input(0).shape()), Tensor(DType::float64, statistics_shape),
                      Tensor(DType::float64, statistics_shape)};
  convert(ctx.input(0), result.values);
  const double epsilon = epsilon_of(ctx.attrs());
  const int64_t count = result.means.size();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t length = result.values.size() / count;
    count_work(length);
    const std::span<double> run = result.values.values<double>().subspan(i * length, length);
    double mean = 0;
    if (centres) {
      for (const double value : run) mean += value;
      mean /= static_cast<double>(length);
    }
    double squares = 0;
    for (const double value : run) squares += (value - mean) * (value - mean);
    const double inverse_deviation = 1 / std::sqrt(squares / static_cast<double>(length) + epsilon);
    for (double& value : run) value = (value - mean) * inverse_deviation;
    result.means.data<double>()[i] = mean;
    result.inverse_deviations.data<double>()[i] = inverse_deviation;
  }
  return result;
}

void scale_and_shift(KernelContext& ctx, const Tensor& values, const Tensor& scale, const Tensor& bias) {
  map_elements<double>(
      ctx.output(0), [](double x, double factor, double shift) { return x * factor + shift; }, values, scale,
      bias);
}

template <class Sizes>
Sizes row_statistics_shape(const Attributes& attrs, Sizes shape) {
  std::fill(shape.begin() + normalise_axis(attrs.get_int("axis", -1), shape.size()), shape.end(), 1);
  return shape;
}

void infer_rows(InferContext& ctx) {
  ctx.require_float(0);
  ctx.require_float(1);
  const Dims& shape = ctx.shape(0);
  ctx.set_shape(0, shape);
  const Dims statistics = row_statistics_shape(ctx.attrs(), shape);
  ctx.set_shape(1, statistics);
  ctx.set_shape(2, statistics);
  require_broadcasts_to(ctx.shape(1), shape, "the scale");
  if (ctx.has_input(2)) require_broadcasts_to(ctx.shape(2), shape, "the bias");
}

void infer_layer_normalization(InferContext& ctx) {
  ctx.require_same_dtype({0, 1, 2});
  const DType stash = dtype_from_code(ctx.attrs().get_int("stash_type", 1));
  require(is_float(stash), "stash_type must be floating-point, but is {}", stash);
  ctx.set_dtype(1, stash);
  ctx.set_dtype(2, stash);
  infer_rows(ctx);
}

void infer_rms_normalization(InferContext& ctx) {
  ctx.set_dtype(0, ctx.dtype(1));
  infer_rows(ctx);
}

template <bool kCentres>
void run_rows(KernelContext& ctx) {
  const Standardised rows =
      standardise(ctx, row_statistics_shape(ctx.attrs(), ctx.input(0).shape()), kCentres);
  // Adding negative zero changes nothing, not even the sign of a zero.
  scale_and_shift(ctx, rows.values, ctx.input(1),
                  ctx.has_input(2) ? ctx.input(2) : scalar_tensor(-0.0, DType::float64));
  ctx.set_output(1, rows.means);
  ctx.set_output(2, rows.inverse_deviations);
}

/// Every input after the first is a vector with one value for each channel.
void infer_per_channel(InferContext& ctx) {
  for (size_t i = 0; i < ctx.input_count(); ++i) ctx.require_float(i);
  const Dims& shape = ctx.shape(0);
  ctx.set_shape(0, shape);
  require(!shape.empty(), "the input must not be a scalar");
  const Dim channels = shape.size() > 1 ? shape[1] : 1;
  for (size_t i = 1; i < ctx.input_count(); ++i) {
    require(!differ(ctx.shape(i, 1)[0], channels), "input {} has {} values for {} channels", i,
            ctx.shape(i)[0], channels);
  }
}

void normalise_groups(KernelContext& ctx, int64_t groups) {
  const Tensor& x = ctx.input(0);
  if (ctx.output(0).size() == 0) return;
  scale_and_shift(ctx, standardise(ctx, {x.dim(0), groups}).values, along_channels(ctx.input(1), x.rank()),
                  along_channels(ctx.input(2), x.rank()));
}

void infer_instance_normalization(InferContext& ctx) {
  ctx.require_same_dtype({0, 1, 2});
  infer_per_channel(ctx);
  require(ctx.rank(0) >= 2, "the input needs a batch and channels, but its shape is {}", ctx.shape(0));
}

void run_instance_normalization(KernelContext& ctx) {
  normalise_groups(ctx, ctx.input(0).dim(1));
}

int64_t group_count(const Attributes& attrs) {
  const int64_t groups = attrs.get_int("num_groups");
  require(groups > 0, "num_groups must be positive, but is {}", groups);
  return groups;
}

void infer_group_normalization(InferContext& ctx) {
  const int64_t groups = group_count(ctx.attrs());
  infer_instance_normalization(ctx);
  const Dim& channels = ctx.shape(0)[1];
  require(!channels.is_constant() || channels.value() % groups == 0,
          "{} channels cannot be split into {} groups", channels, groups);
}

void run_group_normalization(KernelContext& ctx) {
  normalise_groups(ctx, group_count(ctx.attrs()));
}

ValueId flattened(Builder& builder, ValueId x) {
  return builder.op("Reshape", {x, builder.add_ints({-1})});
}

// In opset 18 scale and bias had one value for each group.
Ids upgrade_group_normalization(Builder& builder, const Node& node) {
  const ValueId groups = builder.add_ints({group_count(node.attrs)});
  const ValueId channels = builder.op("Shape", {node.inputs[0]}, {{"start", 1}, {"end", 2}});
  const ValueId grid = builder.op("Concat", {groups, builder.op("Div", {channels, groups})}, {{"axis", 0}});
  const auto per_channel = [&](ValueId per_group) {
    return flattened(builder, builder.op("Expand", {with_trailing_units(builder, per_group, 1), grid}));
  };
  return {builder.op("GroupNormalization",
                     {node.inputs[0], per_channel(node.inputs[1]), per_channel(node.inputs[2])}, node.attrs)};
}

void run_batch_normalization(KernelContext& ctx) {
  const Tensor& x = ctx.input(0);
  const double epsilon = epsilon_of(ctx.attrs());
  Tensor factors(DType::float64, ctx.input(1).shape());
  map_elements<double>(
      factors, [=](double scale, double variance) { return scale / std::sqrt(variance + epsilon); },
      ctx.input(1), ctx.input(4));
  Tensor centred(DType::float64, x.shape());
  map_elements<double>(centred, minus<double>, x, along_channels(ctx.input(3), x.rank()));
  scale_and_shift(ctx, centred, along_channels(factors, x.rank()), along_channels(ctx.input(2), x.rank()));
}

// Only inference stays a BatchNormalization, with one output. Training is that, on the batch's own
// statistics.
Ids expand_batch_normalization(Builder& builder, const Node& node) {
  const Attributes epsilon{{"epsilon", static_cast<float>(epsilon_of(node.attrs))}};
  if (!node.attrs.get_bool("training_mode")) {
    require(
        std::all_of(node.outputs.begin() + 1, node.outputs.end(), [](ValueId id) { return id == kNoValue; }),
        "gives running statistics only in training mode");
    return node.outputs.size() == 1 ? Ids{} : Ids{builder.op("BatchNormalization", node.inputs, epsilon)};
  }
  const Ids& in = node.inputs;
  ValueId x = widened(builder, in[0]);
  // The statistics are the same however the axes after the channels are laid out.
  if (!builder.fact(x).shape) x = builder.op("Reshape", {x, builder.add_ints({0, 0, -1})});
  Ints axes = axis_range(0, builder.rank(x));
  std::erase(axes, 1);
  const ValueId across = builder.add_ints(axes);
  const ValueId kept_mean = builder.op("ReduceMean", {x, across});
  const ValueId centred = builder.op("Sub", {x, kept_mean});
  const ValueId mean = flattened(builder, kept_mean);
  const ValueId variance =
      flattened(builder, builder.op("ReduceMean", {builder.op("Mul", {centred, centred}), across}));
  const double momentum = node.attrs.get_float("momentum", 0.9F);
  const auto updated = [&](ValueId running, ValueId current) {
    const ValueId kept = scaled_by(builder, cast_to(builder, running, builder.dtype(x)), momentum);
    return cast_to(builder, builder.op("Add", {kept, scaled_by(builder, current, 1 - momentum)}),
                   builder.dtype(running));
  };
  Ids results{builder.op("BatchNormalization", {in[0], in[1], in[2], mean, variance}, epsilon),
              updated(in[3], mean), updated(in[4], variance)};
  results.resize(node.outputs.size());
  return results;
}

// Before opset 14 it was asking for statistics that meant training, and before 9 `spatial=0` gave each
// feature parameters of its own.
Ids upgrade_batch_normalization(Builder& builder, const Node& node) {
  require(node.output(3) == kNoValue && node.output(4) == kNoValue,
          "saved_mean and saved_var serve only to train, and are not supported");
  const bool is_training = node.output(1) != kNoValue || node.output(2) != kNoValue;
  const bool is_spatial = node.attrs.get_bool("spatial", true) || builder.rank(node.inputs[1]) == 1;
  Attributes attrs = node.attrs;
  attrs.set({"training_mode", is_training});
  Ids inputs = node.inputs;
  if (!is_spatial) {
    inputs[0] = builder.op("Flatten", {inputs[0]});
    for (size_t i = 1; i < inputs.size(); ++i) inputs[i] = flattened(builder, inputs[i]);
  }
  Ids results = builder.op("BatchNormalization", inputs, attrs, is_training ? 3 : 1);
  for (size_t i = 0; i < results.size() && !is_spatial; ++i) {
    results[i] = reshaped_like(builder, results[i], node.inputs[i == 0 ? 0 : 3]);
  }
  results.resize(node.outputs.size(), kNoValue);
  return results;
}

Ids expand_mean_variance_normalization(Builder& builder, const Node& node) {
  const ValueId x = widened(builder, node.inputs[0]);
  const ValueId axes = builder.add_ints(node.attrs.has("axes") ? node.attrs.get_ints("axes") : Ints{0, 2, 3});
  const ValueId centred = builder.op("Sub", {x, builder.op("ReduceMean", {x, axes})});
  const ValueId variance = builder.op("ReduceMean", {builder.op("Mul", {centred, centred}), axes});
  const ValueId epsilon = builder.add_scalar(node.attrs.get_float("epsilon", 1e-9F), builder.dtype(x));
  const ValueId y =
      builder.op("Div", {centred, builder.op("Add", {builder.op("Sqrt", {variance}), epsilon})});
  return {cast_to(builder, y, builder.dtype(node.inputs[0]))};
}

std::optional<size_t> map_leading_axis(const InferContext& ctx, size_t input, size_t axis) {
  return axis < working_axis(ctx, -1) ? keeps_all_axes(ctx, input, axis) : std::nullopt;
}

}  // namespace

OpList normalization_operators() {
  return {
      {.name = "MeanVarianceNormalization",
       .since = 9,
       .attributes = "axes epsilon>=29",
       .expand = expand_mean_variance_normalization},
      {.name = "LayerNormalization",
       .inputs = {2, 3},
       .outputs = {1, 3},
       .attributes = kAnyAttributes,
       .infer = infer_layer_normalization,
       .run = run_rows<true>,
       .traits = trait::inexact | trait::keeps_range | trait::bounded,
       .map_axis = map_leading_axis},
      {.name = "RMSNormalization",
       .since = 23,
       .inputs = {2},
       .attributes = "axis epsilon stash_type",
       .infer = infer_rms_normalization,
       .run = run_rows<false>,
       .traits = trait::inexact | trait::keeps_range | trait::bounded,
       .map_axis = map_leading_axis},
      {.name = "InstanceNormalization",
       .inputs = {3},
       .attributes = "epsilon",
       .infer = infer_instance_normalization,
       .run = run_instance_normalization,
       .traits = trait::inexact | trait::keeps_range | trait::bounded,
       .map_axis = keeps_batch_axis},
      {.name = "GroupNormalization",
       .since = 18,
       .inputs = {3},
       .attributes = "epsilon num_groups",
       .expand = upgrade_group_normalization},
      {.name = "GroupNormalization",
       .since = 21,
       .inputs = {3},
       .attributes = "epsilon num_groups stash_type",
       .infer = infer_group_normalization,
       .run = run_group_normalization,
       .traits = trait::inexact | trait::keeps_range | trait::bounded,
       .map_axis = keeps_batch_axis},
      {.name = "BatchNormalization",
       .inputs = {5},
       .outputs = {1, 5},
       .attributes = "epsilon is_test<7 momentum spatial<9",
       .expand = upgrade_batch_normalization},
      {.name = "BatchNormalization",
       .since = 14,
       .inputs = {5},
       .outputs = {1, 3},
       .attributes = "epsilon momentum training_mode",
       .infer = infer_per_channel,
       .run = run_batch_normalization,
       .expand = expand_batch_normalization,
       .map_axis = keeps_batch_axis},
  };
}

}  // namespace planish
