#include "options.hpp"

#include <fmt/core.h>

#include <cctype>
#include <charconv>
#include <cmath>

#include "planish/error.hpp"

namespace planish::cli {
namespace {

template <class Number>
bool read_whole(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

std::string not_empty(const std::string& value) {
  if (value.empty()) refuse("it is empty");
  return value;
}

}  // namespace

void Options::flag(const char* names, const char* help, std::function<void()> set) {
  list_.push_back(
      {Option::Kind::flag, names, "", help, [set = std::move(set)](const std::string&) { set(); }});
}

void Options::optional(const char* names, const char* placeholder, const char* help, Take take) {
  list_.push_back({Option::Kind::optional, names, placeholder, help, std::move(take)});
}

void Options::required(const char* names, const char* placeholder, const char* help, Take take) {
  list_.push_back({Option::Kind::required, names, placeholder, help, std::move(take)});
}

void Options::repeated(const char* names, const char* placeholder, const char* help, Take take) {
  list_.push_back({Option::Kind::repeated, names, placeholder, help, std::move(take)});
}

Take store_in(std::string& variable) {
  return [&variable](const std::string& value) { variable = not_empty(value); };
}

Take append_to(std::vector<std::string>& list) {
  return [&list](const std::string& value) { list.push_back(not_empty(value)); };
}

void refuse(const std::string& message) {
  throw Error(ErrorCode::invalid_option, message);
}

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> items(1);
  for (const char c : list) {
    if (c == separator) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  return items;
}

std::pair<std::string, std::string> parse_assignment(const std::string& text) {
  const size_t sign = text.rfind('=');
  if (sign == std::string::npos) refuse(fmt::format("expected NAME=VALUE, got \"{}\"", text));
  return {text.substr(0, sign), text.substr(sign + 1)};
}

int64_t parse_integer(std::string_view text, int64_t least, int64_t most) {
  int64_t number = 0;
  if (read_whole(text, number) && number >= least && number <= most) return number;
  refuse(fmt::format("expected a whole number from {} {}, got \"{}\"", least,
                     most == INT64_MAX ? "up" : fmt::format("to {}", most), text));
}

double parse_real(std::string_view text) {
  double number = 0;
  if (read_whole(text, number) && std::isfinite(number) && number >= 0) return number;
  refuse(fmt::format("expected a number from 0 up, got \"{}\"", text));
}

double parse_fraction(std::string_view text) {
  return text.ends_with('%') ? parse_real(text.substr(0, text.size() - 1)) / 100 : parse_real(text);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  if (text.empty()) return shape;
  for (const std::string& size : split(text, 'x')) {
    if (!read_whole(size, shape.emplace_back()) || shape.back() < 0) {
      refuse(fmt::format("expected a shape such as 1x3x224x224, got \"{}\"", text));
    }
  }
  return shape;
}

size_t parse_bytes(std::string_view text) {
  constexpr std::string_view kPrefixes = "BKMGT";
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string unit(text.substr(digits));
  for (char& c : unit) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  const size_t power = unit.empty() ? std::string::npos : kPrefixes.find(unit.front());
  const bool is_unit = power != std::string::npos &&
                       (unit.size() == 1 || (power > 0 && (unit.substr(1) == "B" || unit.substr(1) == "IB")));
  double count = 0;
  if (!is_unit || !read_whole(text.substr(0, digits), count)) {
    refuse(fmt::format("expected a size with its unit (B, K, M, G or T), such as 512M, got \"{}\"", text));
  }
  const double bytes = std::ldexp(count, static_cast<int>(10 * power));
  if (bytes >= static_cast<double>(PTRDIFF_MAX))
    refuse(fmt::format("{} is more than can be addressed", text));
  return static_cast<size_t>(bytes);
}

}  // namespace planish::cli
