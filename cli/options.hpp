// The options of a command, described without CLI11's headers, and the parsers of their values.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "planish/tensor.hpp"

namespace planish::cli {

/// Receives one value. It throws `invalid_option` to refuse it.
using Take = std::function<void(const std::string&)>;

struct Option {
  enum class Kind : uint8_t { flag, optional, required, repeated };

  Kind kind;
  /// "-o,--output"; or with no dash, the name of a positional argument.
  const char* names;
  const char* placeholder;
  const char* help;
  Take take;
};

class Options {
 public:
  void flag(const char* names, const char* help, std::function<void()> set);
  void optional(const char* names, const char* placeholder, const char* help, Take take);
  void required(const char* names, const char* placeholder, const char* help, Take take);
  void repeated(const char* names, const char* placeholder, const char* help, Take take);

  const std::vector<Option>& list() const { return list_; }

 private:
  std::vector<Option> list_;
};

struct Usage {
  const char* name;
  const char* summary;
  Options options{};
};

/// These refuse an empty value, which is what an unset shell variable gives.
Take store_in(std::string& variable);
Take append_to(std::vector<std::string>& list);

/// Throws `invalid_option`, which is wrong usage.
[[noreturn]] void refuse(const std::string& message);

std::vector<std::string> split(std::string_view list, char separator);
/// "NAME=VALUE", where the name may hold any character.
std::pair<std::string, std::string> parse_assignment(const std::string& text);
int64_t parse_integer(std::string_view text, int64_t least, int64_t most = INT64_MAX);
/// Finite, and not negative.
double parse_real(std::string_view text);
/// "0.05" or "5%".
double parse_fraction(std::string_view text);
/// "1x3x224x224"; nothing at all is a scalar.
Shape parse_shape(std::string_view text);
/// "512M". The unit is required.
size_t parse_bytes(std::string_view text);

}  // namespace planish::cli
