// Operators that make each element from its position: Range, and the random draws.
#include <bit>
#include <numeric>

#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "ops/support/generator.hpp"

namespace planish::cpu {
namespace {

/// It computes in `Wide`, as the reference kernel does.
template <class T, class Wide>
void fill_range(const Frame& frame, Range part) {
  const auto start = static_cast<Wide>(*frame.input<T>(0)), delta = static_cast<Wide>(*frame.input<T>(2));
  T* const out = frame.output<T>();
  for (int64_t i = part.first; i < part.end(); ++i)
    out[i] = static_cast<T>(start + static_cast<Wide>(i) * delta);
}

Call bind_range(const BindRequest& request) {
  const DType dtype = request.outputs[0].dtype;
  const auto fill = dtype == DType::int64     ? fill_range<int64_t, uint64_t>
                    : dtype == DType::int32   ? fill_range<int32_t, uint64_t>
                    : dtype == DType::float32 ? fill_range<float, double>
                                              : nullptr;
  return fill != nullptr ? call_over_ranges(request, "range", request.output_shape()[0], 1, fill) : Call();
}

Call bind_uniform(const BindRequest& request) {
  if (request.outputs[0].dtype != DType::float32) return {};
  const double low = request.node.attrs.get_float("low", 0), high = request.node.attrs.get_float("high", 1);
  return call_over_ranges(
      request, "random", element_count(request.output_shape()), 4, [=](const Frame& frame, Range part) {
        Generator generator(frame.seed, part.first);
        for (float& value : std::span(frame.output() + part.first, part.count))
          value =
              static_cast<float>(low + (high - low) * generator.uniform(std::numeric_limits<float>::digits));
      });
}

Call bind_bernoulli(const BindRequest& request) {
  if (!is_all_float(request)) return {};
  return call_over_ranges(
      request, "random", element_count(request.output_shape()), 4, [](const Frame& frame, Range part) {
        Generator generator(frame.seed, part.first);
        const float* chance = frame.input(0) + part.first;
        // A branch would be mispredicted half of the time.
        for (float& value : std::span(frame.output() + part.first, part.count))
          value = std::bit_cast<float>(std::bit_cast<uint32_t>(1.0F) * (generator.uniform() < *chance++));
      });
}

/// The draws of `Generator::normal`, with the logarithms and sinusoids of a block taken together.
class NormalDraws {
 public:
  static constexpr int64_t kPairs = 256;

  explicit NormalDraws(const Attributes& attrs)
      : mean_(attrs.get_float("mean", 0)), scale_(attrs.get_float("scale", 1)) {}

  void draw(Generator generator, int64_t count, float* out) const {
    std::array<float, kPairs> radii, rounding, angles, cosines;
    const int64_t pairs = ceil_div(count, 2);
    for (int64_t i = 0; i < pairs; ++i) {
      const double chance = 1 - generator.uniform();
      radii[i] = static_cast<float>(chance);
      // Near 1, the logarithm is no larger than what rounding takes away.
      rounding[i] = static_cast<float>(chance - radii[i]) / radii[i];
      angles[i] = static_cast<float>(2 * std::numbers::pi * generator.uniform());
    }
    const auto apply = [&](MapKernel kernel, const auto& a, const auto& b, auto& result) {
      kernel({"Affine"_fn, -2, 0}, a.data(), b.data(), b.data(), result.data(), pairs);
    };
    apply(log_, radii, radii, radii);
    apply(add_, radii, rounding, radii);
    apply(affine_, radii, radii, radii);
    apply(sqrt_, radii, radii, radii);
    apply(cos_, angles, angles, cosines);
    apply(sin_, angles, angles, angles);
    for (int64_t i = 0; i < pairs; ++i) {
      out[2 * i] = mean_ + scale_ * radii[i] * cosines[i];
      if (2 * i + 1 < count) out[2 * i + 1] = mean_ + scale_ * radii[i] * angles[i];
    }
  }

 private:
  float mean_, scale_;
  MapKernel log_ = map_kernels().find("Log"_fn), add_ = map_kernels().find("Add"_fn),
            affine_ = map_kernels().find("Affine"_fn), sqrt_ = map_kernels().find("Sqrt"_fn),
            cos_ = map_kernels().find("Cos"_fn), sin_ = map_kernels().find("Sin"_fn);
};

Call bind_normal(const BindRequest& request) {
  if (request.outputs[0].dtype != DType::float32) return {};
  constexpr int64_t kBlock = 2 * NormalDraws::kPairs;
  const int64_t count = element_count(request.output_shape());
  return call_over_ranges(
      request, "random", ceil_div(count, kBlock), 8 * kBlock,
      [count, draws = NormalDraws(request.node.attrs)](const Frame& frame, Range blocks) {
        for (int64_t first = blocks.first * kBlock; first < blocks.end() * kBlock; first += kBlock)
          draws.draw({frame.seed, first}, std::min(int64_t{kBlock}, count - first), frame.output() + first);
      });
}

struct Multinomial {
  explicit Multinomial(const BindRequest& request, size_t bytes = 0)
      : rows(request.input_shape(0)[0]),
        classes(request.input_shape(0)[1]),
        samples(request.output_shape()[1]),
        gives_int64(request.outputs[0].dtype == DType::int64),
        weights(bytes, classes),
        totals(bytes, classes),
        parallel_for(request,
                     threads_for(4 * static_cast<double>(rows * (classes + 8 * samples)), request.threads),
                     bytes) {}

  /// Gives the running totals of a row's weights. Infinite log-probabilities share all the weight.
  std::span<const double> accumulate(const float* row, std::byte* scratch) const {
    const float highest = row_kernels().max(row, classes);
    require(highest > -kInfinity, "a row of log-probabilities has NaN, or no possible class");
    float* const weight = weights.in(scratch);
    if (highest < kInfinity) {
      row_kernels().exponentiate(row, 1, nullptr, weight, classes);
    } else {
      for (int64_t i = 0; i < classes; ++i) weight[i] = row[i] == highest ? 1 : 0;
    }
    std::inclusive_scan(weight, weight + classes, totals.in(scratch), std::plus(), 0.0);
    return {totals.in(scratch), static_cast<size_t>(classes)};
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, rows, [&](int64_t row, std::byte* scratch) {
      const std::span<const double> own = accumulate(frame.input(0) + row * classes, scratch);
      Generator generator(frame.seed, row * samples);
      for (int64_t i = row * samples; i < (row + 1) * samples; ++i) {
        count_work(1);
        const int64_t drawn =
            std::upper_bound(own.begin(), own.end() - 1, generator.uniform() * own.back()) - own.begin();
        if (gives_int64) {
          frame.output<int64_t>()[i] = drawn;
        } else {
          frame.output<int32_t>()[i] = static_cast<int32_t>(drawn);
        }
      }
    });
  }

  int64_t rows, classes, samples;
  bool gives_int64;
  ScratchArray<float> weights;
  ScratchArray<double> totals;
  ParallelFor parallel_for;
};

Call bind_multinomial(const BindRequest& request) {
  const DType dtype = request.outputs[0].dtype;
  if (request.inputs[0]->dtype != DType::float32 || (dtype != DType::int32 && dtype != DType::int64))
    return {};
  return call_of(Multinomial(request), "random");
}

}  // namespace

StepKinds generator_steps() {
  return {{"Range", bind_range},
          {"Bernoulli", bind_bernoulli},
          {"Multinomial", bind_multinomial},
          {"RandomUniform", bind_uniform},
          {"RandomUniformLike", bind_uniform},
          {"RandomNormal", bind_normal},
          {"RandomNormalLike", bind_normal}};
}

}  // namespace planish::cpu
