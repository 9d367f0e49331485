#include "profile/charts.hpp"

#include <algorithm>
#include <cmath>

#include "drawing.hpp"
#include "profile/steps.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

constexpr size_t kColours = 7;

std::string mark(size_t index, const ProfileStep& step, const std::vector<ProfileStep>& totals,
                 const std::string& shape) {
  const std::string tip =
      fmt::format("{}: {} | {} | {} | {} GFLOP/s | {} GB/s", index, nodes_label(step), kernel_label(step),
                  format_seconds(step.median_seconds), format_rate(giga_rate(step.flops, step)),
                  format_rate(giga_rate(step.bytes, step)));
  return fmt::format("<a href=\"#step{}\" class=\"{}\"><title>{}</title>{}</a>\n", index,
                     colour_class(step, totals), html_escaped(tip), shape);
}

bool has_rates(const ProfileStep& step) {
  return giga_rate(step.flops, step) > 0 && step.bytes > 0;
}

}  // namespace

std::string colour_class(const ProfileStep& step, const std::vector<ProfileStep>& totals) {
  if (step.is_reference) return "reference";
  const auto total = std::ranges::find(totals, kernel_label(step), kernel_label);
  const size_t rank = std::ranges::count(totals.begin(), total, false, &ProfileStep::is_reference);
  return rank < kColours ? fmt::format("kernel{}", rank) : "minor";
}

std::string time_chart(const Profile& profile, const std::vector<ProfileStep>& totals) {
  constexpr double kBottom = 280;
  double slowest = 1e-9;
  for (const ProfileStep& step : profile.steps) slowest = std::max(slowest, step.median_seconds);
  const Axis x{0, std::max(1.0, static_cast<double>(profile.steps.size())), kLeft, kRight};
  const Axis y{0, slowest * 1.05, kBottom, kTop};
  const double pitch = x(1) - x(0);

  std::string body;
  for (const double tick : y.ticks()) {
    body += rule(kLeft, y(tick), kRight, y(tick)) +
            label(kLeft - 8, y(tick) + 4, "end", tick == 0 ? "0" : format_seconds(tick));
  }
  for (const double tick : x.ticks(1))
    body += label(x(tick + 0.5), kBottom + 18, "middle", fmt::format("{}", tick));
  for (size_t i = 0; i < profile.steps.size(); ++i) {
    const ProfileStep& step = profile.steps[i];
    const double top = y(step.median_seconds);
    body += mark(i, step, totals,
                 fmt::format(R"(<rect x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}"/>)",
                             x(static_cast<double>(i) + 0.1), top, 0.8 * pitch, kBottom - top));
  }
  return drawing(kBottom, "step", "median time", body);
}

std::string roofline_chart(const Profile& profile, const std::vector<ProfileStep>& totals,
                           const MachineRates& rates) {
  constexpr double kBottom = 380;
  const double peak = rates.flops_per_second / 1e9;
  const double bandwidth = rates.bytes_per_second / 1e9;
  const double ridge = peak / bandwidth;
  std::vector<double> intensities{ridge / 5, ridge * 5};
  std::vector<double> speeds{peak};
  for (const ProfileStep& step : profile.steps) {
    if (!has_rates(step)) continue;
    intensities.push_back(step.flops / step.bytes);
    speeds.push_back(giga_rate(step.flops, step));
  }
  const Axis x = logarithmic_axis(intensities, kLeft, kRight);
  speeds.push_back(bandwidth * x.least);
  const Axis y = logarithmic_axis(speeds, kBottom, kTop);

  std::string body;
  for (const double tick : y.ticks()) {
    body += rule(kLeft, y(tick), kRight, y(tick)) +
            label(kLeft - 8, y(tick) + 4, "end", fmt::format("{:g}", tick));
  }
  for (const double tick : x.ticks()) {
    body += rule(x(tick), kTop, x(tick), kBottom) +
            label(x(tick), kBottom + 18, "middle", fmt::format("{:g}", tick));
  }
  const double foot = y(bandwidth * x.least);
  body += fmt::format(R"(<path class="roof" d="M{} {:.1f}L{:.1f} {:.1f}H{}"/>)", kLeft, foot, x(ridge),
                      y(peak), kRight);
  body += label(kRight, y(peak) - 8, "end", fmt::format("matrix product: {:.1f} GFLOP/s", peak));
  body += label(kLeft + 8, foot + 16, "start", fmt::format("main memory: {:.1f} GB/s", bandwidth));

  const double total = total_seconds(profile.steps);
  for (size_t i = 0; i < profile.steps.size(); ++i) {
    const ProfileStep& step = profile.steps[i];
    if (!has_rates(step)) continue;
    body +=
        mark(i, step, totals,
             fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}"/>)", x(step.flops / step.bytes),
                         y(giga_rate(step.flops, step)), 3 + 17 * std::sqrt(step.median_seconds / total)));
  }
  return drawing(kBottom, "FLOP per byte", "GFLOP/s", body);
}

}  // namespace planish::cli
