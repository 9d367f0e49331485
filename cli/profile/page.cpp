#include "drawing.hpp"
#include "profile/charts.hpp"
#include "profile/steps.hpp"
#include "profile/views.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

// The kernels' colours can be told apart with the common kinds of colour blindness.
constexpr std::string_view kStyle = R"(
tr > :nth-child(n+6) { text-align: left }
tr > :nth-child(8) { white-space: normal; overflow-wrap: anywhere }
tr:target { background: #fc03 }
td span::before { content: "\25A0  "; color: var(--colour) }
svg a { fill: var(--colour) }
svg a:hover { stroke: CanvasText }
.roof { fill: none; stroke: currentColor; stroke-width: 1.5 }
.kernel0 { --colour: #4477aa } .kernel1 { --colour: #228833 } .kernel2 { --colour: #ccbb44 }
.kernel3 { --colour: #66ccee } .kernel4 { --colour: #aa3377 } .kernel5 { --colour: #ee7733 }
.kernel6 { --colour: #009988 } .minor { --colour: #999999 } .reference { --colour: #cc3311 }
)";

constexpr std::string_view kPage = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Profile of {0}</title>
<style>{1}</style>
<h1>Profile of {0}</h1>
<p>{2}. Rates are those of each step's best time. Steps in red have no fast kernel.</p>
<h2>Time per step</h2>
{3}
<table>
<tr><th>calls<th>median<th>share<th>GFLOP/s<th>GB/s<th>kernel
{4}</table>
<h2>Roofline</h2>
<p>Each step that counts its arithmetic is a dot, larger the longer it takes. The roof is what Planish's kernels
reached on this machine. A step can lie above it when its data is in cache, or when it multiplies less than the
direct method.</p>
{5}
<h2>Steps</h2>
<table>
<tr><th>step<th>median<th>share<th>GFLOP/s<th>GB/s<th>kernel<th>output<th>nodes
{6}</table>
</html>
)";

std::string measured_cells(size_t number, const ProfileStep& step, const std::vector<ProfileStep>& totals) {
  return fmt::format("<td>{}<td>{}<td>{:.1f}%<td>{}<td>{}<td><span class=\"{}\">{}</span>", number,
                     format_seconds(step.median_seconds), 100 * step.median_seconds / total_seconds(totals),
                     format_rate(giga_rate(step.flops, step)), format_rate(giga_rate(step.bytes, step)),
                     colour_class(step, totals), html_escaped(kernel_label(step)));
}

}  // namespace

std::string profile_page(const Profile& profile, const MachineRates& rates, const std::string& title,
                         const std::string& machine) {
  const std::vector<ProfileStep> totals = totals_by_kernel(profile);
  std::string kernel_rows;
  for (const ProfileStep& total : totals)
    kernel_rows += "<tr>" + measured_cells(total.calls, total, totals) + "\n";
  std::string step_rows;
  for (size_t i = 0; i < profile.steps.size(); ++i) {
    const ProfileStep& step = profile.steps[i];
    step_rows += fmt::format("<tr id=\"step{}\">{}<td>{}<td>{}\n", i, measured_cells(i, step, totals),
                             shapes_label(step), html_escaped(nodes_label(step)));
  }
  return fmt::format(kPage, html_escaped(title), fmt::format("{}{}", kPageStyle, kStyle),
                     html_escaped(run_summary(profile, machine)), time_chart(profile, totals), kernel_rows,
                     roofline_chart(profile, totals, rates), step_rows);
}

}  // namespace planish::cli
