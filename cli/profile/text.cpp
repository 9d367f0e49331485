#include <algorithm>

#include "profile/steps.hpp"
#include "profile/views.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

std::vector<std::string> measured_cells(size_t number, const ProfileStep& step, double total) {
  return {std::to_string(number),
          fmt::format("{:.1f}", step.median_seconds * 1e6),
          fmt::format("{:.1f}", step.fastest_seconds * 1e6),
          fmt::format("{:.1f}%", 100 * step.median_seconds / total),
          format_rate(giga_rate(step.flops, step)),
          format_rate(giga_rate(step.bytes, step)),
          (step.is_reference ? "*" : "") + kernel_label(step)};
}

}  // namespace

std::string profile_text(const Profile& profile, const std::string& machine) {
  const double total = total_seconds(profile.steps) + profile.between_steps_seconds;
  Table steps("rrrrrrlll");
  steps.add({"step", "median us", "best us", "share", "GFLOP/s", "GB/s", "kernel", "output", "nodes"});
  for (size_t i = 0; i < profile.steps.size(); ++i) {
    const ProfileStep& step = profile.steps[i];
    std::vector<std::string> cells = measured_cells(i, step, total);
    if (step.calls > 1) cells.back() += fmt::format(" x{}", step.calls);
    cells.insert(cells.end(), {shapes_label(step), nodes_label(step)});
    steps.add(cells);
  }
  Table kernels("rrrrrrl");
  kernels.add({"calls", "median us", "best us", "share", "GFLOP/s", "GB/s", "kernel"});
  for (const ProfileStep& kernel : totals_by_kernel(profile))
    kernels.add(measured_cells(kernel.calls, kernel, total));
  kernels.add({"", fmt::format("{:.1f}", profile.between_steps_seconds * 1e6), "",
               fmt::format("{:.1f}%", 100 * profile.between_steps_seconds / total), "", "", "between steps"});

  const bool has_reference = std::ranges::any_of(profile.steps, &ProfileStep::is_reference);
  return fmt::format("{}\n{}\nRates are those of the best time.{}\nWhole run: {}\n", steps.text(),
                     kernels.text(), has_reference ? " * has no fast kernel." : "",
                     run_summary(profile, machine));
}

}  // namespace planish::cli
