// planish::SupportVectors holds one contest for each pair of classes, laid out as LIBSVM lays them out. It
// gives their decision values, or the classes' probabilities, and the class that wins most often.
#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/math/dot.hpp"
#include "ops/ml/common.hpp"

namespace planish {
namespace {

using Doubles = std::vector<double>;

struct Machine {
  enum class Kernel : uint8_t { linear, polynomial, radial, sigmoid };

  explicit Machine(const Attributes& attrs)
      : kernel(chosen<Kernel>(attrs, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"})),
        coefficients(attrs.get_floats("coefficients")),
        offsets(attrs.get_floats("rho")),
        platt_slopes(attrs.get_floats("prob_a")),
        platt_offsets(attrs.get_floats("prob_b")) {
    const std::vector<float>& given = attrs.get_floats("kernel_params");
    require(given.empty() || given.size() == 3, "kernel_params must be gamma, coef0 and degree");
    if (!given.empty()) gamma = given[0], coef0 = given[1], degree = given[2];
    for (const int64_t count : attrs.get_ints("vectors_per_class")) {
      require(count >= 0 && count <= std::ssize(coefficients), "a class cannot have {} support vectors",
              count);
      starts.push_back(starts.back() + count);
    }
    require(classes() >= 2 && vectors() > 0, "needs two classes and a support vector");
    require(
        std::ssize(coefficients) % vectors() == 0 && std::ssize(coefficients) / vectors() == classes() - 1,
        "has {} coefficients for {} support vectors of {} classes", coefficients.size(), vectors(),
        classes());
    require(std::ssize(offsets) == pairs(), "rho must have {} values, but has {}", pairs(), offsets.size());
    require(platt_slopes.size() == platt_offsets.size() &&
                (platt_slopes.empty() || std::ssize(platt_slopes) == pairs()),
            "prob_a and prob_b must have {} values each", pairs());
  }

  int64_t classes() const { return std::ssize(starts) - 1; }
  int64_t pairs() const { return classes() * (classes() - 1) / 2; }
  int64_t vectors() const { return starts.back(); }

  double similarity(const double* x, const double* vector, int64_t features) const {
    if (kernel == Kernel::radial) {
      return std::exp(-gamma *
                      sum_of(features, [=](int64_t i) { return (x[i] - vector[i]) * (x[i] - vector[i]); }));
    }
    const double inner = dot(x, vector, features);
    if (kernel == Kernel::linear) return inner;
    return kernel == Kernel::sigmoid ? std::tanh(gamma * inner + coef0)
                                     : std::pow(gamma * inner + coef0, degree);
  }

  /// What the vectors of one class bring to its contest with another. A class has no row against itself.
  double support(int64_t own, int64_t rival, const Doubles& similarities) const {
    const float* row = &coefficients[(rival > own ? rival - 1 : rival) * vectors()];
    const int64_t first = starts[own];
    return sum_of(starts[own + 1] - first,
                  [&](int64_t i) { return row[first + i] * similarities[first + i]; });
  }

  Kernel kernel;
  double gamma = 0, coef0 = 0, degree = 0;
  Ints starts{0};
  const std::vector<float>& coefficients;
  const std::vector<float>& offsets;
  const std::vector<float>& platt_slopes;
  const std::vector<float>& platt_offsets;
};

/// The second method of Wu, Lin and Weng, "Probability estimates for multi-class classification by pairwise
/// coupling": minimises p'Qp over distributions p, one coordinate at a time. It stops as early as LIBSVM
/// does, because that is what the trained model predicted.
void couple(const Doubles& q, std::span<double> p, Doubles& qp) {
  constexpr int kMaxSweeps = 100;
  const int64_t count = std::ssize(p);
  const double tolerance = 0.005 / static_cast<double>(count);
  std::ranges::fill(p, 1 / static_cast<double>(count));
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    for (int64_t i = 0; i < count; ++i) qp[i] = dot(&q[i * count], p.data(), count);
    const double level = dot(p.data(), qp.data(), count);
    if (std::ranges::all_of(qp, [&](double slope) { return std::abs(slope - level) < tolerance; })) return;
    for (int64_t i = 0; i < count; ++i) {
      const double step = (dot(p.data(), qp.data(), count) - qp[i]) / q[i * count + i];
      p[i] += step;
      for (int64_t j = 0; j < count; ++j) {
        p[j] /= 1 + step;
        qp[j] = (qp[j] + step * q[i * count + j]) / (1 + step);
      }
    }
  }
}

/// Adds to Q the contest that class `a` wins over `b` with this chance.
void add_contest(Doubles& q, int64_t classes, int64_t a, int64_t b, double chance) {
  constexpr double kMinChance = 1e-7;
  const double wins = std::clamp(chance, kMinChance, 1 - kMinChance), loses = 1 - wins;
  q[a * classes + a] += loses * loses;
  q[b * classes + b] += wins * wins;
  q[a * classes + b] = q[b * classes + a] = -wins * loses;
}

void infer_support_vectors(InferContext& ctx) {
  const Machine machine(ctx.attrs());
  ctx.set_dtype(0, DType::float32);
  ctx.set_dtype(1, DType::int64);
  const Dims& samples = ctx.shape(0, 2);
  const int64_t size = ctx.shape(1, 1)[0].value();
  require(size % machine.vectors() == 0, "cannot share {} values among {} support vectors", size,
          machine.vectors());
  unify(samples[1], size / machine.vectors(), "the features of the input and of a support vector");
  ctx.set_shape(0, {samples[0], machine.platt_slopes.empty() ? machine.pairs() : machine.classes()});
  ctx.set_shape(1, {samples[0]});
}

void run_support_vectors(KernelContext& ctx) {
  const Machine machine(ctx.attrs());
  const Doubles samples = to_doubles(ctx.input(0));
  const auto* vectors = ctx.input(1).data<double>();
  const int64_t features = ctx.input(0).dim(1), classes = machine.classes(), width = ctx.output(0).dim(1);
  const bool wants_chances = !machine.platt_slopes.empty();
  Doubles scores(ctx.output(0).size()), similarities(machine.vectors()), q(classes * classes), qp(classes);
  Ints wins(classes);
  auto* winners = ctx.output(1).data<int64_t>();
  for (int64_t row = 0; row < ctx.input(0).dim(0); ++row) {
    for (int64_t v = 0; v < machine.vectors(); ++v) {
      similarities[v] = machine.similarity(samples.data() + row * features, vectors + v * features, features);
    }
    std::ranges::fill(wins, 0);
    std::ranges::fill(q, 0);
    for (int64_t a = 0, pair = 0; a < classes; ++a) {
      for (int64_t b = a + 1; b < classes; ++b, ++pair) {
        const double decision =
            machine.support(a, b, similarities) + machine.support(b, a, similarities) + machine.offsets[pair];
        ++wins[decision > 0 ? a : b];
        if (wants_chances) {
          add_contest(
              q, classes, a, b,
              1 / (1 + std::exp(machine.platt_slopes[pair] * decision + machine.platt_offsets[pair])));
        } else {
          scores[row * width + pair] = decision;
        }
      }
    }
    if (wants_chances) couple(q, std::span(scores).subspan(row * width, width), qp);
    winners[row] = std::ranges::max_element(wins) - wins.begin();
  }
  ctx.set_output(0, tensor_of(scores, ctx.output(0).shape()));
}

}  // namespace

OpList support_vector_operators() {
  return {{.domain = "planish",
           .name = "SupportVectors",
           .inputs = {2},
           .outputs = {2},
           .infer = infer_support_vectors,
           .run = run_support_vectors}};
}

}  // namespace planish
