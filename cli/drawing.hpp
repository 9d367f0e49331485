// What the command's pages share: their style, and the parts of an SVG plot.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace planish::cli {

inline constexpr std::string_view kPageStyle = R"(
:root { color-scheme: light dark; font: 14px/1.5 system-ui, sans-serif }
body { max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere }
h2 { font-size: 1.15em; margin-top: 2em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 2px 10px; text-align: right; white-space: nowrap; border-bottom: 1px solid #8883 }
svg text { fill: currentColor; font-size: 12px }
circle { fill-opacity: 0.7 }
.grid { stroke: #8884 }
)";

/// Safe in an element or a quoted attribute.
std::string html_escaped(std::string_view raw);

// The plot's edges in the drawing's units, which leave room for labels.
inline constexpr double kLeft = 70;
inline constexpr double kRight = 980;
inline constexpr double kTop = 24;
inline constexpr double kWidth = 1000;
inline constexpr double kBottomMargin = 44;

/// Maps values to positions, evenly or by their logarithms.
struct Axis {
  double operator()(double value) const;
  /// Powers of ten; or about five multiples of 1, 2 or 5 times one, and of at least `finest`.
  std::vector<double> ticks(double finest = 0) const;

  double least;
  double most;
  double from;
  double to;
  bool is_logarithmic = false;
};

/// With room around these values.
Axis logarithmic_axis(const std::vector<double>& values, double from, double to);

std::string label(double x, double y, std::string_view anchor, std::string_view text);
std::string rule(double x1, double y1, double x2, double y2);
/// The whole `svg` element, for a plot whose lower edge is at `bottom`.
std::string drawing(double bottom, std::string_view x_title, std::string_view y_title,
                    const std::string& body);

}  // namespace planish::cli
