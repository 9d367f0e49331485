// DFT and STFT. The last axis of a signal holds a real number, or a real and an imaginary part.
#include <algorithm>

#include "base/convert.hpp"
#include "ops/builder.hpp"
#include "ops/families.hpp"
#include "ops/signal/fourier.hpp"

namespace planish {
namespace {

/// Numbers of a tensor that lie `stride` elements apart, each of `parts` elements.
struct Line {
  int64_t first;
  int64_t count;
  int64_t stride;
  int64_t parts;
};

/// Reads a line, cut or filled with zeros to the length of `values`.
void read_line(const Tensor& tensor, const Line& line, std::span<Complex> values) {
  std::ranges::fill(values, 0);
  const auto read = [&](const auto* number) {
    for (Complex& value : values.first(std::min<size_t>(line.count, values.size()))) {
      value = {number[0], line.parts == 2 ? number[1] : 0};
      number += line.stride;
    }
  };
  tensor.dtype() == DType::float64 ? read(tensor.data<double>() + line.first)
                                   : read(tensor.data<float>() + line.first);
}

void write_line(std::span<const Complex> values, const Line& line, Tensor& tensor) {
  const auto write = [&]<class T>(T* number) {
    for (const Complex& value : values.first(line.count)) {
      number[0] = static_cast<T>(value.real());
      if (line.parts == 2) number[1] = static_cast<T>(value.imag());
      number += line.stride;
    }
  };
  tensor.dtype() == DType::float64 ? write(tensor.data<double>() + line.first)
                                   : write(tensor.data<float>() + line.first);
}

/// The first and middle bins of a real signal are real. Rounding there would flip a phase between pi and -pi.
void clear_real_bins(std::span<Complex> spectrum) {
  spectrum[0].imag(0);
  if (spectrum.size() % 2 == 0) spectrum[spectrum.size() / 2].imag(0);
}

const Dims& signal_shape(const InferContext& ctx) {
  ctx.require_float(0);
  const Dims& shape = ctx.shape(0);
  require(shape.size() >= 2 && !(differ(shape.back(), 1) && differ(shape.back(), 2)),
          "the last axis of a signal must have size 1 or 2, but its shape is {}", shape);
  return shape;
}

Dim positive_scalar(const InferContext& ctx, size_t input, std::string_view name) {
  const Dims elements = ctx.elements(input);
  require(elements.size() == 1 && (!elements[0].is_constant() || elements[0].value() > 0),
          "{} must be one positive number, but is {}", name, elements);
  return elements[0];
}

size_t signal_axis(int64_t axis, size_t rank) {
  require(normalise_axis(axis, rank) != rank - 1,
          "the last axis holds real and imaginary parts, not a signal");
  return normalise_axis(axis, rank);
}

/// The length of the transform, where the node does not give it.
Dim default_length(const Attributes& attrs, const Dim& input_length) {
  return attrs.get_bool("inverse") && attrs.get_bool("onesided") ? (input_length - 1) * 2 : input_length;
}

void infer_dft(InferContext& ctx) {
  const bool inverse = ctx.attrs().get_bool("inverse"), onesided = ctx.attrs().get_bool("onesided");
  Dims shape = signal_shape(ctx);
  require(!onesided || !differ(shape.back(), inverse ? 2 : 1), "a one-sided {}",
          inverse ? "inverse needs a complex input" : "transform needs a real input");
  ctx.set_shape(0, Dims(shape.size()));
  const size_t axis = signal_axis(ctx.has_input(2) ? to_int(ctx.constant(2)) : -2, shape.size());
  const Dim length =
      ctx.has_input(1) ? positive_scalar(ctx, 1, "dft_length") : default_length(ctx.attrs(), shape[axis]);
  require(!length.is_constant() || length.value() > 0, "cannot transform a signal of length {}", length);
  shape[axis] = onesided && !inverse ? floor_div(length, 2) + 1 : length;
  shape.back() = onesided && inverse ? 1 : 2;
  ctx.set_shape(0, shape);
}

void run_dft(KernelContext& ctx) {
  const bool inverse = ctx.attrs().get_bool("inverse"), onesided = ctx.attrs().get_bool("onesided");
  const Tensor& input = ctx.input(0);
  Tensor& output = ctx.output(0);
  if (output.size() == 0) return;
  const size_t axis = signal_axis(ctx.has_input(2) ? to_int(ctx.input(2)) : -2, input.rank());
  const int64_t length =
      ctx.has_input(1) ? to_int(ctx.input(1)) : default_length(ctx.attrs(), input.shape()[axis]).value();
  const int64_t inner = product(input.shape(), axis + 1, input.rank() - 1);
  Fourier fourier(length);
  std::vector<Complex> values(length);
  for (int64_t index = 0, lines = product(input.shape(), 0, axis) * inner; index < lines; ++index) {
    const auto line = [&](const Tensor& tensor) {
      const int64_t count = tensor.shape()[axis], parts = tensor.dim(-1);
      return Line{(index / inner * count * inner + index % inner) * parts, count, inner * parts, parts};
    };
    read_line(input, line(input), values);
    for (int64_t k = length / 2 + 1; k < length && inverse && onesided; ++k)
      values[k] = std::conj(values[length - k]);
    fourier.transform(values);
    if (input.dim(-1) == 1) clear_real_bins(values);
    if (inverse) {
      // The inverse is the forward transform read backwards.
      std::reverse(values.begin() + 1, values.end());
      for (Complex& value : values) value /= static_cast<double>(length);
    }
    write_line(values, line(output), output);
  }
}

Ids upgrade_dft(Builder& builder, const Node& node) {
  Attributes attrs = node.attrs;
  attrs.erase("axis");
  const ValueId axis = builder.add_constant(tensor_of(Ints{node.attrs.get_int("axis", 1)}, {}));
  return {builder.op("DFT", {node.input(0), node.input(1), axis}, attrs)};
}

void infer_stft(InferContext& ctx) {
  ctx.require_same_dtype({0, 2});
  ctx.set_shape(0, {Dim(), Dim(), Dim(), 2});
  // PyTorch's exporters leave out the last axis of a real signal.
  const Dims& signal = ctx.rank(0) == 2 ? ctx.shape(0) : signal_shape(ctx);
  require(signal.size() <= 3, "the signal must have rank 3, but its shape is {}", signal);
  Dim length = ctx.has_input(3)   ? positive_scalar(ctx, 3, "frame_length")
               : ctx.has_input(2) ? Dim()
                                  : signal[1];
  if (ctx.has_input(2))
    length = unify(length, ctx.shape(2, 1)[0], "frame_length and the length of the window");
  const Dim slack = signal[1] - length;
  require(length != 0 && (!slack.is_constant() || slack.value() >= 0),
          "a signal of length {} has no frame of length {}", signal[1], length);
  const Dim bins = ctx.attrs().get_bool("onesided", true) ? floor_div(length, 2) + 1 : length;
  ctx.set_shape(0, {signal[0], floor_div(slack, positive_scalar(ctx, 1, "frame_step")) + 1, bins, 2});
}

void run_stft(KernelContext& ctx) {
  const Tensor& signal = ctx.input(0);
  Tensor& output = ctx.output(0);
  if (output.size() == 0) return;
  const int64_t step = to_int(ctx.input(1)), parts = signal.rank() == 3 ? signal.dim(2) : 1;
  const int64_t length = ctx.has_input(3)   ? to_int(ctx.input(3))
                         : ctx.has_input(2) ? ctx.input(2).size()
                                            : signal.dim(1);
  const std::vector<double> window =
      ctx.has_input(2) ? to_doubles(ctx.input(2)) : std::vector<double>(length, 1);
  require(std::ssize(window) == length, "frame_length is {}, but the window has {} values", length,
          window.size());
  const int64_t frames = output.dim(1), bins = output.dim(2);
  Fourier fourier(length);
  std::vector<Complex> values(length);
  for (int64_t index = 0; index < output.dim(0) * frames; ++index) {
    read_line(signal,
              {(index / frames * signal.dim(1) + index % frames * step) * parts, length, parts, parts},
              values);
    for (int64_t i = 0; i < length; ++i) values[i] *= window[i];
    fourier.transform(values);
    if (parts == 1) clear_real_bins(values);
    write_line(values, {index * bins * 2, bins, 2, 2}, output);
  }
}

}  // namespace

OpList transform_operators() {
  return {
      {.name = "DFT",
       .since = 17,
       .inputs = {1, 2},
       .attributes = "axis->2 inverse onesided",
       .expand = upgrade_dft},
      {.name = "DFT",
       .since = 20,
       .inputs = {1, 3},
       .attributes = "inverse onesided",
       .infer = infer_dft,
       .run = run_dft,
       .widens = true},
      {.name = "STFT",
       .since = 17,
       .inputs = {2, 4},
       .attributes = "onesided",
       .infer = infer_stft,
       .run = run_stft,
       .widens = true},
  };
}

}  // namespace planish
