#include "profile/steps.hpp"

#include <algorithm>

#include "terminal.hpp"

namespace planish::cli {
namespace {

constexpr size_t kMaxOperators = 5;

}  // namespace

std::string kernel_label(const ProfileStep& step) {
  if (step.device == Device::cuda) return "cuda " + step.kernel;
  return step.is_reference ? "reference " + step.op : step.kernel;
}

std::string nodes_label(const ProfileStep& step) {
  if (step.nodes.empty()) return step.op;
  std::vector<std::string> ops;
  for (size_t i = 0; i < std::min(step.nodes.size(), kMaxOperators); ++i) ops.push_back(step.nodes[i].op);
  if (step.nodes.size() > ops.size()) ops.push_back(fmt::format("{} more", step.nodes.size() - ops.size()));
  const SourceNode& first = step.nodes.front();
  return joined(ops, "+") + " " + (first.name.empty() ? fmt::format("#{}", first.index) : first.name);
}

std::string shapes_label(const ProfileStep& step) {
  std::vector<std::string> shapes;
  for (const Shape& shape : step.output_shapes) shapes.push_back(to_string(shape));
  return shapes.size() > 2 ? fmt::format("{} and {} more", shapes[0], shapes.size() - 1)
                           : joined(shapes, " ");
}

double giga_rate(double amount, const ProfileStep& step) {
  return step.fastest_seconds > 0 ? amount / step.fastest_seconds / 1e9 : 0;
}

std::string format_rate(double rate) {
  return rate > 0 ? fmt::format("{:.1f}", rate) : "-";
}

double total_seconds(const std::vector<ProfileStep>& steps) {
  double total = 0;
  for (const ProfileStep& step : steps) total += step.median_seconds;
  return total;
}

std::vector<ProfileStep> totals_by_kernel(const Profile& profile) {
  std::vector<ProfileStep> totals;
  for (const ProfileStep& step : profile.steps) {
    auto total = std::ranges::find(totals, kernel_label(step), kernel_label);
    if (total == totals.end()) {
      total = totals.insert(
          total,
          {.op = step.op, .kernel = step.kernel, .is_reference = step.is_reference, .device = step.device});
    }
    total->calls += step.calls;
    total->flops += step.flops;
    total->bytes += step.bytes;
    total->median_seconds += step.median_seconds;
    total->fastest_seconds += step.fastest_seconds;
  }
  std::ranges::sort(totals, std::greater(), &ProfileStep::median_seconds);
  return totals;
}

std::string run_summary(const Profile& profile, const std::string& machine) {
  return fmt::format("{} at the median and {} at best, in {} on {}", format_seconds(profile.median_seconds),
                     format_seconds(profile.fastest_seconds), counted(profile.runs, "run"), machine);
}

}  // namespace planish::cli
