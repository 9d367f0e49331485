#include "precision_report.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "drawing.hpp"
#include "json.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

// Where a logarithmic axis draws an error of 0.
constexpr double kLeastError = 1e-6;

constexpr std::string_view kReportPage = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Precision report</title>
<style>{}
.layers tr > :nth-child(-n+3), .formats tr > :first-child {{ text-align: left }}
.layers tr > :first-child {{ white-space: normal; overflow-wrap: anywhere }}
.within {{ fill: #4477aa }} .over {{ fill: #999999 }} .chosen {{ fill: #228833 }}
.budget {{ stroke: #cc3311; stroke-dasharray: 6 4 }}
</style>
<h1>Precision report</h1>
<p>{}</p>
<h2>Error against speed</h2>
<p>Each dot is an engine that the search built and measured. The large one was chosen.</p>
{}
<h2>Formats</h2>
<table class="formats">
{}</table>
<h2>Layers</h2>
<p>A layer's error is an estimate of what it would cause alone. Layers that run as one step, or read the same tensor,
share their figures evenly.</p>
<table class="layers">
{}</table>
</html>
)";

std::string error_text(double fraction) {
  return fmt::format("{:.3g}%", 100 * fraction);
}

std::vector<std::string> summary_lines(const PrecisionReport& report) {
  return {fmt::format("{:.2f} times as fast as fp32: {} in place of {}.", report.speedup(),
                      format_seconds(report.seconds), format_seconds(report.fp32_seconds)),
          fmt::format("The error is {} {}, where {} is allowed. The worst sample has {}: {}.",
                      error_text(report.error),
                      report.output.empty() ? "by the metric" : fmt::format("in \"{}\"", report.output),
                      error_text(report.max_error), error_text(report.worst.error), report.worst.sample),
          fmt::format("Calibrated on {} and judged on {} more, in {}.",
                      counted(report.calibration_samples, "sample"), report.judged_samples,
                      format_seconds(report.search_seconds))};
}

Rows format_rows(const PrecisionReport& report) {
  std::map<std::string, std::vector<PrecisionReport::Layer>> by_format;
  for (const PrecisionReport::Layer& layer : report.layers) by_format[layer.format].push_back(layer);
  Rows rows{{"format", "layers", "in fp32", "now"}};
  for (const auto& [format, layers] : by_format) {
    double before = 0, after = 0;
    for (const PrecisionReport::Layer& layer : layers) before += layer.fp32_seconds, after += layer.seconds;
    rows.push_back({format, std::to_string(layers.size()), format_seconds(before), format_seconds(after)});
  }
  return rows;
}

Rows layer_rows(std::span<const PrecisionReport::Layer> layers) {
  Rows rows{{"layer", "operator", "format", "error alone", "in fp32", "now"}};
  for (const auto& [name, op, format, error, fp32_seconds, seconds] : layers)
    rows.push_back(
        {name, op, format, error_text(error), format_seconds(fp32_seconds), format_seconds(seconds)});
  return rows;
}

std::string as_text(std::string_view alignments, const Rows& rows) {
  Table table(alignments);
  for (const std::vector<std::string>& row : rows) table.add(row);
  return table.text();
}

std::string as_html(const Rows& rows) {
  std::string html;
  for (const std::vector<std::string>& row : rows) {
    html += "<tr>";
    for (const std::string& cell : row) html += (&row == rows.data() ? "<th>" : "<td>") + html_escaped(cell);
    html += "\n";
  }
  return html;
}

double greatest_speedup(const PrecisionReport& report) {
  double greatest = std::max(1.0, report.speedup());
  for (const PrecisionReport::Trial& trial : report.trials) greatest = std::max(greatest, trial.speedup);
  return greatest;
}

std::string trial_bars(const PrecisionReport& report) {
  constexpr double kLongestBar = 40;
  std::vector<PrecisionReport::Trial> trials = report.trials;
  std::ranges::sort(trials, {}, &PrecisionReport::Trial::error);
  Rows rows{{"error", "speed", "of each engine that was tried"}};
  for (const auto& [error, speedup] : trials) {
    const auto length = static_cast<size_t>(std::max(0.0, kLongestBar * speedup / greatest_speedup(report)));
    rows.push_back({error_text(error), fmt::format("{:.2f}x", speedup),
                    std::string(length, error <= report.max_error ? '#' : '.')});
  }
  return as_text("rrl", rows);
}

std::string trial_plot(const PrecisionReport& report) {
  constexpr double kBottom = 320;
  std::vector<double> errors{std::max(report.max_error, kLeastError), std::max(report.error, kLeastError)};
  for (const PrecisionReport::Trial& trial : report.trials)
    errors.push_back(std::max(trial.error, kLeastError));
  Axis x = logarithmic_axis(errors, kLeft, kRight);
  x.least = std::pow(10, std::floor(std::log10(x.least))) * 0.9;
  const Axis y{0, greatest_speedup(report) * 1.1, kBottom, kTop};

  std::string body;
  for (const double tick : y.ticks())
    body += rule(kLeft, y(tick), kRight, y(tick)) +
            label(kLeft - 8, y(tick) + 4, "end", fmt::format("{:g}x", tick));
  for (const double tick : x.ticks())
    body += rule(x(tick), kTop, x(tick), kBottom) + label(x(tick), kBottom + 18, "middle", error_text(tick));
  body += fmt::format(R"(<path class="budget" d="M{:.1f} {}V{}"/>)", x(errors.front()), kTop, kBottom) +
          label(x(errors.front()) + 6, kBottom - 8, "start", "budget");
  const auto dot = [&](double error, double speedup, std::string_view kind, int radius) {
    body += fmt::format(
        R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}, {:.2f}x</title></circle>)", kind,
        x(std::max(error, kLeastError)), y(speedup), radius, error_text(error), speedup);
  };
  for (const auto& [error, speedup] : report.trials)
    dot(error, speedup, error <= report.max_error ? "within" : "over", 4);
  dot(report.error, report.speedup(), "chosen", 8);
  return drawing(kBottom, "error", "speed beside fp32", body);
}

}  // namespace

std::string precision_text(const PrecisionReport& report) {
  constexpr size_t kLayersShown = 10;
  std::string text;
  for (const std::string& line : summary_lines(report)) text += printable(line) + "\n";
  if (report.layers.empty()) return text;
  std::vector<PrecisionReport::Layer> slowest = report.layers;
  std::ranges::stable_sort(slowest, std::ranges::greater(), &PrecisionReport::Layer::seconds);
  slowest.resize(std::min(slowest.size(), kLayersShown));
  Rows layers = layer_rows(slowest);
  layers.front().front() = "slowest layers";
  return joined({text, as_text("lrrr", format_rows(report)), as_text("lllrrr", layers), trial_bars(report)},
                "\n");
}

std::string precision_json(const PrecisionReport& report) {
  Json layers = Json::array(), trials = Json::array();
  for (const auto& [name, op, format, error, fp32_seconds, seconds] : report.layers) {
    layers.push_back(Json::object({{"name", name},
                                   {"op", op},
                                   {"format", format},
                                   {"error", error},
                                   {"fp32_seconds", fp32_seconds},
                                   {"seconds", seconds}}));
  }
  for (const auto& [error, speedup] : report.trials)
    trials.push_back(Json::object({{"error", error}, {"speedup", speedup}}));
  return json_text(
      Json::object({{"max_error", report.max_error},
                    {"error", report.error},
                    {"output", report.output},
                    {"worst", Json::object({{"sample", report.worst.sample}, {"error", report.worst.error}})},
                    {"speedup", report.speedup()},
                    {"fp32_seconds", report.fp32_seconds},
                    {"seconds", report.seconds},
                    {"calibration_samples", report.calibration_samples},
                    {"judged_samples", report.judged_samples},
                    {"search_seconds", report.search_seconds},
                    {"layers", layers},
                    {"trials", trials}}));
}

std::string precision_page(const PrecisionReport& report) {
  return fmt::format(kReportPage, kPageStyle, html_escaped(joined(summary_lines(report), " ")),
                     trial_plot(report), as_html(format_rows(report)), as_html(layer_rows(report.layers)));
}

}  // namespace planish::cli
