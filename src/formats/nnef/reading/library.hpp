// The operations that are read as formulas over others. Types are left out, since the reader needs none.
#pragma once

#include <string_view>

namespace planish::nnef {

inline constexpr std::string_view kLibrary = R"(version 1.0;

fragment ne(x, y) -> (z) { z = !(x == y); }
fragment sqr(x) -> (y) { y = x * x; }
fragment square(x) -> (y) { y = x * x; }
fragment rsqr(x) -> (y) { y = rcp(x * x); }
fragment rsqrt(x) -> (y) { y = rcp(sqrt(x)); }
fragment log2(x) -> (y) { y = log(x) * 1.4426950408889634; }
fragment round(x) -> (y) { y = floor(x + 0.5); }
fragment clamp(x, a, b) -> (y) { y = max(min(x, b), a); }
fragment selu(x, alpha = 1.67326319, lambda = 1.05070102) -> (y) { y = elu(x, alpha = alpha) * lambda; }
fragment silu(x) -> (y) { y = x * sigmoid(x); }
fragment gelu(x) -> (y) { y = x * sigmoid(x * 1.702); }
fragment softabs(x, epsilon) -> (y) { y = sqrt(x * x + epsilon); }

fragment add_n(x) -> (y) { y = x[0] if length_of(x) == 1 else add_n(x[:length_of(x) / 2]) + add_n(x[length_of(x) / 2:]); }
fragment copy_n(x, times) -> (y) { y = [x] * times; }
fragment stack(values, axis) -> (y) { y = concat([for v in values yield unsqueeze(v, axes = [axis])], axis = axis); }
fragment unstack(value, axis) -> (y) {
  y = [for v in split(value, axis = axis, ratios = [1] * shape_of(value)[axis]) yield squeeze(v, axes = [axis])];
}

fragment linear(input, filter, bias = 0.0) -> (y) { y = matmul(input, filter, transposeB = true) + bias; }
fragment separable_conv(input, plane_filter, point_filter, bias = 0.0, border = 'constant', padding = [],
                        stride = [], dilation = [], groups = 1) -> (y) {
  y = conv(conv(input, plane_filter, 0.0, border, padding, stride, dilation, 0), point_filter, bias, groups = groups);
}
fragment separable_deconv(input, plane_filter, point_filter, bias = 0.0, border = 'constant', padding = [],
                          stride = [], dilation = [], output_shape = [], groups = 1) -> (y) {
  y = deconv(deconv(input, point_filter, groups = groups), plane_filter, bias, border, padding, stride, dilation,
             output_shape, 0);
}
fragment rms_pool(input, size, border = 'constant', padding = [], stride = [], dilation = []) -> (y) {
  y = sqrt(avg_pool(input * input, size, border, padding, stride, dilation));
}
fragment area_downsample(input, factor) -> (y) {
  y = avg_pool(input, [1, 1] + factor, 'ignore', [(0, 0)] * (length_of(factor) + 2), [1, 1] + factor);
}
fragment nearest_downsample(input, factor) -> (y) {
  y = max_pool(input, [1] * (length_of(factor) + 2), 'ignore', [(0, 0)] * (length_of(factor) + 2), [1, 1] + factor);
}

fragment moments(input, axes) -> (mean, variance) {
  mean = mean_reduce(input, axes);
  variance = mean_reduce(sqr(input - mean), axes);
}
fragment batch_normalization(input, mean, variance, offset, scale, epsilon) -> (y) {
  gain = scale / sqrt(variance + epsilon);
  y = input * gain + (offset - mean * gain);
}
fragment local_response_normalization(input, size, alpha = 1.0, beta = 0.5, bias = 1.0) -> (y) {
  y = input / (avg_pool(input * input, size) * alpha + bias) ^ beta;
}
fragment local_mean_normalization(input, size) -> (y) { y = input - avg_pool(input, size); }
fragment local_variance_normalization(input, size, bias = 0.0, epsilon = 0.0) -> (y) {
  y = input / max(rms_pool(input, size) + bias, epsilon);
}
fragment local_contrast_normalization(input, size, bias = 0.0, epsilon = 0.0) -> (y) {
  y = local_variance_normalization(local_mean_normalization(input, size), size, bias, epsilon);
}
fragment l1_normalization(input, axes, bias = 0.0, epsilon = 0.0) -> (y) {
  y = input / max(sum_reduce(abs(input), axes) + bias, epsilon);
}
fragment l2_normalization(input, axes, bias = 0.0, epsilon = 0.0) -> (y) {
  y = input / max(sqrt(sum_reduce(input * input, axes)) + bias, epsilon);
}

fragment tract_core_silu(input) -> (y) { y = silu(input); }
fragment tract_core_pow_const(input, exponent) -> (y) { y = input ^ exponent; }
fragment tract_core_rms_norm(input, axis, eps = 1e-6) -> (y) {
  y = input / sqrt(mean_reduce(input * input, [axis]) + eps);
}
fragment tract_core_gru_epilogue(xh, rh, h_prev, hidden) -> (h) {
  [xz, xr, xn] = split(xh, axis = -1, ratios = [1, 1, 1]);
  [hz, hr, hn] = split(rh, axis = -1, ratios = [1, 1, 1]);
  fresh = tanh(xn + sigmoid(xr + hr) * hn);
  h = fresh + sigmoid(xz + hz) * (h_prev - fresh);
}
fragment tract_core_lstm_epilogue(preact, c_prev, hidden) -> (h, c) {
  [i, o, f, g] = split(preact, axis = -1, ratios = [1, 1, 1, 1]);
  c = sigmoid(f) * c_prev + sigmoid(i) * tanh(g);
  h = sigmoid(o) * tanh(c);
}

graph library() -> () {}
)";

}  // namespace planish::nnef
