#include "tools/budget/judge.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "api/queue/request.hpp"
#include "base/fail.hpp"
#include "runtime/runner.hpp"
#include "tools/calibration/sample_errors.hpp"
#include "tools/calibration/sample_reading.hpp"

namespace planish::budget {
namespace {

std::optional<Outputs> try_run(Context& context, const std::vector<Input>& inputs) try {
  return context.run(inputs);
} catch (const Error& error) {
  // Rounding can change how many boxes reach a later node, or take an index out of range.
  if (error.code() != ErrorCode::invalid_node && error.code() != ErrorCode::invalid_input &&
      error.code() != ErrorCode::run_failed)
    throw;
  return std::nullopt;
}

}  // namespace

Judge::Judge(Context& fp32, std::span<const Sample> samples, Metric metric) : metric_(std::move(metric)) {
  for (const Sample& sample : samples) {
    with_sample(sample, [&](std::vector<Input>& inputs) {
      for (Input& input : inputs) input.value = deep_copy(input.value);
      std::vector<Outputs::Entry> outputs;
      for (const auto& [name, value] : fp32.run(inputs)) outputs.emplace_back(name, deep_copy(value));
      Case& own = cases_.emplace_back(Case{sample.name, std::move(inputs), Outputs(std::move(outputs))});
      if (metric_) own.own_score = metric_(own.expected, own.expected);
      if (!std::isfinite(own.own_score))
        fail(ErrorCode::invalid_option, "the metric gives {} for fp32 itself", own.own_score);
    });
  }
}

Verdict Judge::summary(std::string output, const std::vector<double>& errors) const {
  const auto count = static_cast<double>(errors.size());
  const double mean = std::accumulate(errors.begin(), errors.end(), 0.0) / count;
  double squares = 0;
  for (const double error : errors) squares += (error - mean) * (error - mean);
  // One sample says nothing of the spread, so it is taken to be as large as the error.
  const double variance = count > 1 && std::isfinite(mean) ? squares / (count - 1) : mean * mean;
  const auto worst = std::ranges::max_element(errors);
  return {mean,
          mean + 4 * std::sqrt(variance / count),
          std::move(output),
          {cases_[worst - errors.begin()].name, *worst}};
}

Verdict Judge::operator()(Context& context) const {
  std::vector<SampleErrors> by_output(metric_ ? 0 : cases_.front().expected.size());
  std::vector<double> by_metric;
  for (const Case& own : cases_) {
    const std::optional<Outputs> actual = try_run(context, own.inputs);
    if (!actual) return {INFINITY, INFINITY};
    for (size_t i = 0; i < by_output.size(); ++i) by_output[i].add(actual->value(i), own.expected.value(i));
    if (!metric_) continue;
    const double score = metric_(*actual, own.expected);
    by_metric.push_back(std::isnan(score) ? INFINITY : std::abs(score - own.own_score));
  }
  if (metric_) return summary({}, by_metric);

  Verdict worst;
  std::vector<OutputError> outputs;
  double upper_bound = 0;
  for (size_t i = 0; i < by_output.size(); ++i) {
    const Verdict own = summary(context.engine().outputs()[i].name, by_output[i].each_alone());
    outputs.push_back({own.output, own.error, own.worst});
    upper_bound = std::max(upper_bound, own.upper_bound);
    if (i == 0 || own.error > worst.error) worst = own;
  }
  worst.upper_bound = upper_bound;
  worst.outputs = std::move(outputs);
  return worst;
}

std::vector<const std::vector<Input>*> Judge::typical_inputs() const {
  const auto size = [](const std::vector<Input>* inputs) { return elements_in(*inputs); };
  std::vector<const std::vector<Input>*> all;
  for (const Case& own : cases_) all.push_back(&own.inputs);
  std::ranges::stable_sort(all, {}, size);
  std::vector<const std::vector<Input>*> typical;
  for (const std::vector<Input>* inputs : {all.front(), all[all.size() / 2], all.back()}) {
    if (typical.empty() || size(inputs) > size(typical.back())) typical.push_back(inputs);
  }
  return typical;
}

}  // namespace planish::budget
