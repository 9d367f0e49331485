#include "support/trial.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "backends/cpu/backend.hpp"
#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "base/local_sizes.hpp"
#include "ops/evaluate.hpp"
#include "runtime/runner.hpp"

namespace planish::testing {
namespace {

constexpr double kTolerance = 2e-5;
constexpr double kPointwiseTolerance = 2e-6;
// GELU's tail is fitted to this absolute error.
constexpr double kPointwiseFloor = 2e-7;
// float64 has nine more digits.
constexpr double kDoubleStrictness = 2e-9;

/// Empty if they agree.
std::string first_difference(const Tensor& actual, const Tensor& expected, bool is_pointwise) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return text("{}{} for {}{}", actual.dtype(), actual.shape(), expected.dtype(), expected.shape());
  }
  if (is_integer(expected.dtype()) && element_size(expected.dtype()) == 8 &&
      to_ints(actual) != to_ints(expected))
    return "the integers differ";
  const double strictness = expected.dtype() == DType::float64 ? kDoubleStrictness : 1;
  const std::vector<double> ours = to_doubles(actual);
  const std::vector<double> right = to_doubles(expected);
  const std::vector<double> sizes = local_sizes(right, expected.shape(), kTolerance);
  for (size_t i = 0; i < right.size(); ++i) {
    const double allowed = is_integer(expected.dtype()) ? 0
                           : is_pointwise ? kPointwiseTolerance * std::abs(right[i]) + kPointwiseFloor
                                          : kTolerance * std::max(sizes[i], 1.0);
    const bool agrees = std::isfinite(right[i])
                            ? std::abs(ours[i] - right[i]) <= allowed * strictness
                            : ours[i] == right[i] || (std::isnan(ours[i]) && std::isnan(right[i]));
    if (!agrees) return text("element {} of {} is {}, not {}", i, expected.shape(), ours[i], right[i]);
  }
  return {};
}

/// Which NaN comes of two is the one thing that the order of operands may change.
bool have_same_bits(const Tensor& a, const Tensor& b) {
  if (a.byte_size() == 0 || std::memcmp(a.raw(), b.raw(), a.byte_size()) == 0) return true;
  return std::ranges::equal(to_doubles(a), to_doubles(b),
                            [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); });
}

}  // namespace

int64_t Trial::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_()) % (high - low + 1);
}

Ints Trial::several(int64_t count, int64_t low, int64_t high) {
  Ints values;
  for (int64_t i = 0; i < count; ++i) values.push_back(between(low, high));
  return values;
}

ValueId Trial::whole_numbers(const Shape& shape, DType dtype, int64_t low, int64_t high) {
  return input(converted(tensor_of(several(element_count(shape), low, high), shape), dtype));
}

Tensor Trial::normal(const Shape& shape, float spread) {
  Tensor tensor(DType::float32, shape);
  std::normal_distribution<float> distribution(0, spread);
  for (float& value : tensor.values<float>()) value = distribution(random_);
  return tensor;
}

ValueId Trial::input(const Shape& shape, float spread) {
  Tensor values = normal(shape, spread);
  // Just one huge value: two could cancel, and leave nothing of a float32 sum but its rounding.
  for (const float special : {NAN, INFINITY, -INFINITY, maybe() ? 1e18F : -1e18F}) {
    if (has_special_values() && values.size() > 0 && maybe())
      values.data<float>()[between(0, values.size() - 1)] = special;
  }
  return input(values);
}

ValueId Trial::input(const Tensor& values) {
  inputs_.emplace_back(values);
  return builder.add_input(Fact::tensor(values.dtype(), to_dims(values.shape())));
}

ValueId Trial::weights(const Shape& shape, float spread) {
  return builder.add_constant(normal(shape, spread));
}

std::string Trial::check(const Ids& outputs, const std::vector<std::string>& disabled, bool is_pointwise) {
  graph_.outputs = outputs;
  auto lowered = std::make_shared<Graph>(graph_);
  remove_unused(*lowered);
  const std::vector<Value> expected = Interpreter().run(*lowered, inputs_);
  cpu::backend().lower(*lowered, {.disabled = disabled, .precision = {precision}});
  const auto plan = std::make_shared<const Plan>(lowered, &cpu::backend());

  std::vector<Value> first_results;
  std::vector<StepReport> steps;
  for (const size_t threads : {size_t{1}, size_t{2}, static_cast<size_t>(one_of({3, 7, 64}))}) {
    Runner runner(plan, {.threads = threads});
    runner.set_report(&steps);
    for (size_t i = 0; i < inputs_.size(); ++i) runner.set_input(i, inputs_[i]);
    runner.run();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (threads == 1) first_results.push_back(runner.take_output(i));
      EXPECT_TRUE(have_same_bits(runner.output(i).tensor(), first_results[i].tensor()))
          << "seed " << seed_ << ", threads " << threads;
    }
  }
  std::string kernels;
  for (const StepReport& step : steps) {
    EXPECT_FALSE(step.is_reference) << "seed " << seed_ << ": " << step.node->op;
    kernels += step.kernel + ";";
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    EXPECT_EQ(first_difference(first_results[i].tensor(), expected[i].tensor(), is_pointwise), "")
        << "seed " << seed_ << ": " << kernels;
  }
  return kernels;
}

Tensor Trial::result(ValueId output, const std::vector<std::string>& disabled) {
  graph_.outputs = {output};
  auto lowered = std::make_shared<Graph>(graph_);
  remove_unused(*lowered);
  cpu::backend().lower(*lowered, {.disabled = disabled});
  Runner runner(std::make_shared<const Plan>(lowered, &cpu::backend()), {.threads = 1});
  for (size_t i = 0; i < inputs_.size(); ++i) runner.set_input(i, inputs_[i]);
  runner.run();
  return runner.take_output(0).tensor();
}

void Trial::expect_same_bits_without(const Ids& outputs, const std::string& disabled) {
  EXPECT_TRUE(have_same_bits(result(outputs[0]), result(outputs[0], {disabled}))) << "seed " << seed_;
}

}  // namespace planish::testing
