#include "terminal.hpp"

#include <fmt/format.h>
#include <utf8proc.h>
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdio>

#include "os/os.hpp"

namespace planish::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";
constexpr size_t kBarWidth = 30;

Severity least_shown = Severity::info;
// A server logs from several threads.
std::atomic<bool> is_bar_drawn = false;

void write_line(std::string_view line) {
  const std::string whole = std::string(is_bar_drawn ? kEraseLine : "").append(line);
  is_bar_drawn = false;
  std::fputs(whole.c_str(), stderr);
}

/// The first character and its bytes. A byte that is not UTF-8 is the character -1.
std::pair<utf8proc_int32_t, size_t> first_character(std::string_view raw) {
  utf8proc_int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(raw.data()), std::ssize(raw), &code);
  return {code, std::max<utf8proc_ssize_t>(length, 1)};
}

size_t display_width(std::string_view words) {
  size_t width = 0;
  while (!words.empty()) {
    const auto [code, length] = first_character(words);
    width += utf8proc_charwidth(code);
    words.remove_prefix(length);
  }
  return width;
}

/// Three digits, in the largest unit that keeps the number from 1 up.
std::string scaled(double value, double step, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= step;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

}  // namespace

std::string printable(std::string_view raw) {
  std::string result;
  while (!raw.empty()) {
    const auto [code, length] = first_character(raw);
    const bool is_visible = code >= 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC;
    result +=
        is_visible ? raw.substr(0, length) : fmt::format("\\x{:02x}", static_cast<uint8_t>(raw.front()));
    raw.remove_prefix(is_visible ? length : 1);
  }
  return result;
}

std::string format_seconds(double seconds) {
  return scaled(seconds * 1e9, 1000, {"ns", "us", "ms", "s"});
}

std::string format_bytes(double bytes) {
  return scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string joined(const std::vector<std::string>& items, std::string_view separator) {
  return fmt::to_string(fmt::join(items, separator));
}

void Table::add(std::vector<std::string> cells) {
  for (size_t i = 0; i < cells.size(); ++i) {
    cells[i] = printable(cells[i]);
    widths_.at(i) = std::max(widths_[i], display_width(cells[i]));
  }
  rows_.push_back(std::move(cells));
}

std::string Table::text() const {
  std::string result;
  for (const std::vector<std::string>& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths_[i] - display_width(row[i]), ' ');
      line += (alignments_[i] == 'r' ? gap + row[i] : row[i] + gap) + "  ";
    }
    result += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  }
  return result;
}

void tell(Severity severity, std::string_view message) {
  constexpr std::array kLabels{"debug", "note", "warning", "error"};
  if (severity < least_shown) return;
  write_line(fmt::format("{}: {}\n", kLabels.at(static_cast<size_t>(severity)), printable(message)));
}

Logging::Logging(Severity least) {
  least_shown = least;
  set_log_sink(tell, least);
}

Logging::~Logging() {
  set_log_sink(nullptr);
  write_line("");
}

void show_progress(const Progress& progress) {
  if (least_shown > Severity::info || !can_draw_progress()) return;
  if (progress.fraction >= 1) return write_line("");
  const std::string bar(static_cast<size_t>(progress.fraction * kBarWidth), '#');
  write_line(fmt::format("[{:{}}] {:3.0f}% {}", bar, kBarWidth, 100 * progress.fraction, progress.stage));
  is_bar_drawn = true;
}

}  // namespace planish::cli
