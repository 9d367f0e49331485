// Windows, and the filters that turn a spectrum into mel bands.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/builder.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

void set_output_type(InferContext& ctx) {
  ctx.set_dtype(0, dtype_from_code(ctx.attrs().get_int("output_datatype", 1)));
}

Dim scalar_size(const InferContext& ctx, size_t input) {
  const Dims elements = ctx.elements(input);
  require(elements.size() == 1, "input {} must be a scalar, but its shape is {}", input, ctx.shape(input));
  return elements[0];
}

void infer_window(InferContext& ctx) {
  set_output_type(ctx);
  ctx.set_shape(0, {scalar_size(ctx, 0)});
}

/// a - b cos(x) + c cos(2x), over one turn.
void write_window(KernelContext& ctx, double a, double b, double c) {
  const int64_t size = ctx.output(0).size();
  const int64_t period = ctx.attrs().get_bool("periodic", true) ? size : size - 1;
  std::vector<double> window(size);
  for (int64_t i = 0; i < size; ++i) {
    // A symmetric window of one point is its own middle.
    const double angle =
        std::numbers::pi * (period == 0 ? 1 : 2 * static_cast<double>(i) / static_cast<double>(period));
    window[i] = a - b * std::cos(angle) + c * std::cos(2 * angle);
  }
  ctx.set_output(0, tensor_of(window));
}

void run_hann(KernelContext& ctx) {
  write_window(ctx, 0.5, 0.5, 0);
}

void run_blackman(KernelContext& ctx) {
  write_window(ctx, 0.42, 0.5, 0.08);
}

void run_hamming(KernelContext& ctx) {
  write_window(ctx, ctx.attrs().get_float("alpha", 0.54F), ctx.attrs().get_float("beta", 0.46F), 0);
}

Ids upgrade_hamming(Builder& builder, const Node& node) {
  Attributes attrs = node.attrs;
  attrs.set({"alpha", 25.0F / 46});
  attrs.set({"beta", 21.0F / 46});
  return {builder.op("HammingWindow", node.inputs, attrs)};
}

void infer_mel_weights(InferContext& ctx) {
  set_output_type(ctx);
  ctx.set_shape(0, {floor_div(scalar_size(ctx, 1), 2) + 1, scalar_size(ctx, 0)});
}

// The prose of the specification leaves the corners of the triangles open; its test cases put them at whole
// bins, and stop one step short of the upper edge.
void run_mel_weights(KernelContext& ctx) {
  const int64_t bins = ctx.output(0).dim(0), bands = ctx.output(0).dim(1);
  const double bins_per_hertz = (to_double(ctx.input(1)) + 1) / to_double(ctx.input(2));
  // Mels are proportional to this, and the factor cancels.
  constexpr double kKneeHertz = 700;
  const double lowest = std::log1p(to_double(ctx.input(3)) / kKneeHertz);
  const double step =
      (std::log1p(to_double(ctx.input(4)) / kKneeHertz) - lowest) / static_cast<double>(bands + 2);
  require(step >= 0, "the edges must be frequencies, the lower first");
  const auto corner = [&](int64_t index) {
    const double hertz = kKneeHertz * std::expm1(lowest + step * static_cast<double>(index));
    const double bin = std::floor(hertz * bins_per_hertz);
    require(bin >= 0 && bin <= static_cast<double>(bins), "{} Hz is outside the spectrum", hertz);
    return static_cast<int64_t>(bin);
  };
  std::vector<double> weights(bins * bands);
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t left = corner(band), peak = corner(band + 1), right = corner(band + 2);
    for (int64_t bin = left; bin <= std::min(right, bins - 1); ++bin) {
      const int64_t foot = bin < peak ? left : right;
      weights[bin * bands + band] =
          bin == peak ? 1 : std::abs(static_cast<double>(bin - foot) / static_cast<double>(peak - foot));
    }
  }
  ctx.set_output(0, tensor_of(weights, {bins, bands}));
}

}  // namespace

OpList window_operators() {
  return {
      {.name = "BlackmanWindow",
       .since = 17,
       .attributes = "output_datatype periodic",
       .infer = infer_window,
       .run = run_blackman},
      {.name = "HammingWindow",
       .since = 17,
       .attributes = "output_datatype periodic",
       .expand = upgrade_hamming},
      {.name = "HammingWindow",
       .since = 29,
       .attributes = "alpha beta output_datatype periodic",
       .infer = infer_window,
       .run = run_hamming},
      {.name = "HannWindow",
       .since = 17,
       .attributes = "output_datatype periodic",
       .infer = infer_window,
       .run = run_hann},
      {.name = "MelWeightMatrix",
       .since = 17,
       .inputs = {5},
       .attributes = "output_datatype",
       .infer = infer_mel_weights,
       .run = run_mel_weights},
  };
}

}  // namespace planish
