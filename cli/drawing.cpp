#include "drawing.hpp"

#include <algorithm>
#include <cmath>

#include "terminal.hpp"

namespace planish::cli {

std::string html_escaped(std::string_view raw) {
  std::string result;
  for (const char c : printable(raw)) {
    result += std::string_view("&<>\"'").find(c) == std::string_view::npos ? std::string(1, c)
                                                                           : fmt::format("&#{};", int{c});
  }
  return result;
}

double Axis::operator()(double value) const {
  const double share =
      is_logarithmic ? std::log(value / least) / std::log(most / least) : (value - least) / (most - least);
  return from + share * (to - from);
}

std::vector<double> Axis::ticks(double finest) const {
  std::vector<double> values;
  if (is_logarithmic) {
    for (auto power = static_cast<int>(std::ceil(std::log10(least))); power <= std::log10(most); ++power) {
      values.push_back(std::pow(10, power));
    }
    return values;
  }
  const double decade = std::pow(10, std::floor(std::log10(most / 3)));
  const double step = std::max(finest, decade * (most >= 15 * decade ? 5 : most >= 6 * decade ? 2 : 1));
  for (int i = 0; i * step < most; ++i) values.push_back(i * step);
  return values;
}

Axis logarithmic_axis(const std::vector<double>& values, double from, double to) {
  const auto [least, most] = std::ranges::minmax(values);
  return {least / 2, most * 2, from, to, true};
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, text);
}

std::string rule(double x1, double y1, double x2, double y2) {
  return fmt::format(R"(<path class="grid" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", x1, y1, x2, y2);
}

std::string drawing(double bottom, std::string_view x_title, std::string_view y_title,
                    const std::string& body) {
  return fmt::format("<svg viewBox=\"0 0 {} {}\">{}{}\n{}</svg>\n", kWidth, bottom + kBottomMargin,
                     label((kLeft + kRight) / 2, bottom + kBottomMargin - 6, "middle", x_title),
                     label(0, kTop - 12, "start", y_title), body);
}

}  // namespace planish::cli
