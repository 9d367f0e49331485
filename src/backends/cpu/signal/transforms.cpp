// DFT and STFT.
#include <cmath>
#include <numbers>

#include "backends/cpu/signal/kernels/fft.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "base/convert.hpp"

namespace planish::cpu {
namespace {

// The roots are made before the tensors have been checked against the workspace limit.
constexpr int64_t kLongestTransform = 1 << 20;
constexpr size_t kWindow = 2;

/// Line i starts at `i / inner * outer_stride + i % inner * inner_stride`.
struct LineStarts {
  int64_t of(int64_t line) const { return line / inner * outer_stride + line % inner * inner_stride; }

  int64_t inner, outer_stride, inner_stride;
};

struct Transforms {
  void run(const Frame& frame) const {
    const FftKernels& kernels = fft_kernels();
    Fft ready = fft;
    ready.radices = radices;
    ready.roots = roots.data();
    ready.window = has_window ? frame.input(kWindow) : nullptr;
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* scratch) {
      const Range lines = parts[part];
      for (int64_t first = lines.first; first < lines.end(); first += kernels.lines) {
        std::array<const float*, kMaxFftLines> from{};
        std::array<float*, kMaxFftLines> to{};
        for (int64_t i = 0; i < kernels.lines; ++i) {
          // Spare lanes repeat the last line.
          const int64_t line = std::min(first + i, lines.end() - 1);
          from[i] = frame.input(0) + inputs.of(line);
          to[i] = frame.output() + outputs.of(line);
        }
        kernels.transform(ready, from.data(), to.data(), reinterpret_cast<double*>(scratch));
      }
    });
  }

  Fft fft;
  LineStarts inputs, outputs;
  bool has_window = false;
  Ints radices{};
  std::vector<double> roots{};
  Parts parts{};
  ParallelFor parallel_for{};
};

/// A length with a larger prime factor is left to the reference kernel, which is O(n log n) too.
Call bind_transforms(const BindRequest& request, Transforms step) {
  const int64_t length = step.fft.length;
  int64_t rest = length;
  for (const int64_t radix : kFftRadices) {
    for (; rest % radix == 0; rest /= radix) step.radices.push_back(radix);
  }
  if (rest > 1 || length > kLongestTransform || request.outputs[0].dtype != DType::float32) return {};
  for (int64_t k = 0; k < length; ++k) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length);
    step.roots.insert(step.roots.end(), {std::cos(angle), std::sin(angle)});
  }
  const int64_t lines =
      element_count(request.output_shape()) / (step.fft.output.count * step.fft.output.parts);
  const int64_t at_once = fft_kernels().lines;
  const double cycles = static_cast<double>(lines * length) * static_cast<double>(step.radices.size() + 2);
  const size_t threads = lines > at_once ? threads_for(cycles, request.threads) : 1;
  step.parts = Parts(lines, Parts::for_threads(lines, threads, cycles).count(), at_once);
  step.parallel_for = ParallelFor(request, threads, 4 * length * at_once * sizeof(double));
  return call_of(std::move(step), "fft");
}

bool is_fixed_or_absent(const BindRequest& request, size_t input) {
  return !request.has_input(input) || request.inputs[input]->constant;
}

Call bind_dft(const BindRequest& request) {
  if (!is_fixed_or_absent(request, 1) || !is_fixed_or_absent(request, 2)) return {};
  const Shape input = request.input_shape(0), output = request.output_shape();
  const size_t axis =
      normalise_axis(request.has_input(2) ? to_int(request.inputs[2]->constant) : -2, input.size());
  const bool is_inverse = request.node.attrs.get_bool("inverse"),
             is_one_sided = request.node.attrs.get_bool("onesided");
  const int64_t length = request.has_input(1) ? to_int(request.inputs[1]->constant)
                         : is_inverse         ? output[axis]
                                              : input[axis];
  const int64_t inner = product(input, axis + 1, input.size() - 1);
  const auto layout = [&](const Shape& shape) {
    return FftLayout{shape[axis], inner * shape.back(), shape.back()};
  };
  const auto starts = [&](const Shape& shape) {
    return LineStarts{inner, shape[axis] * inner * shape.back(), shape.back()};
  };
  return bind_transforms(request, {{.length = length,
                                    .input = layout(input),
                                    .output = layout(output),
                                    .is_inverse = is_inverse,
                                    .is_half = is_inverse && is_one_sided},
                                   starts(input),
                                   starts(output)});
}

Call bind_stft(const BindRequest& request) {
  if (!is_fixed_or_absent(request, 1) || !is_fixed_or_absent(request, 3)) return {};
  const Shape signal = request.input_shape(0), output = request.output_shape();
  const int64_t parts = signal.size() == 3 ? signal[2] : 1, frames = output[1], bins = output[2];
  const int64_t length = request.has_input(3)         ? to_int(request.inputs[3]->constant)
                         : request.has_input(kWindow) ? request.input_shape(kWindow)[0]
                                                      : signal[1];
  const int64_t step = frames > 1 ? to_int(request.inputs[1]->constant) : 0;
  return bind_transforms(request,
                         {{.length = length, .input = {length, parts, parts}, .output = {bins, 2, 2}},
                          {frames, signal[1] * parts, step * parts},
                          {1, bins * 2, 0},
                          request.has_input(kWindow)});
}

}  // namespace

StepKinds transform_steps() {
  return {{"DFT", bind_dft}, {"STFT", bind_stft}};
}

}  // namespace planish::cpu
