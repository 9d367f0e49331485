// stb_image reads only two of the six kinds, and ignores their maximum value.
#include <algorithm>
#include <charconv>

#include "ops/vision/images/formats.hpp"

namespace planish {
namespace {

/// Takes numbers off the front of a file. Each is -1 if there is none.
struct Reader {
  int64_t decimal(size_t max_digits = 9) {
    while (!rest.empty() && (rest[0] == '#' || rest[0] <= ' ')) {
      rest.remove_prefix(rest[0] == '#' ? std::min(rest.find_first_of("\r\n"), rest.size()) : 1);
    }
    int64_t value = -1;
    const std::span<const char> digits = rest.substr(0, max_digits);
    rest.remove_prefix(std::from_chars(digits.data(), digits.data() + digits.size(), value).ptr -
                       digits.data());
    return value;
  }

  int64_t big_endian(size_t bytes) {
    if (rest.size() < bytes) return -1;
    int64_t value = 0;
    for (const char byte : rest.substr(0, bytes)) value = value << 8 | static_cast<uint8_t>(byte);
    rest.remove_prefix(bytes);
    return value;
  }

  std::string_view rest;
};

}  // namespace

Picture decode_netpbm(std::string_view file, ImageDetail detail, NewImage new_image) {
  const int kind = file[1] - '1';
  const bool is_text = kind < 3, is_bitmap = kind % 3 == 0;
  const int64_t channels = kind % 3 == 2 ? 3 : 1;
  Reader reader{file.substr(2)};
  const int64_t width = reader.decimal();
  const int64_t height = reader.decimal();
  const int64_t white = is_bitmap ? 1 : reader.decimal();
  if (width <= 0 || height <= 0 || white <= 0 || white > UINT16_MAX || width * height / 8 > std::ssize(file))
    return {};
  if (!is_text) reader.big_endian(1);

  int64_t bits = 0;
  const auto next_sample = [&](int64_t column) {
    if (is_text) return is_bitmap ? reader.decimal(1) : reader.decimal();
    if (!is_bitmap) return reader.big_endian(white > UINT8_MAX ? 2 : 1);
    if (column % 8 == 0) bits = reader.big_endian(1);
    return bits < 0 ? bits : bits >> (7 - column % 8) & 1;
  };
  const bool is_deep = detail == ImageDetail::full && white > UINT8_MAX;
  Picture picture{new_image(is_deep ? DType::uint16 : DType::uint8, {height, width, 3}),
                  is_deep ? static_cast<int>(white) : UINT8_MAX};
  const int64_t copies = 3 / channels;
  for (int64_t i = 0; i < height * width * channels; ++i) {
    const int64_t sample = next_sample(i % width);
    if (sample < 0 || sample > white) return {};
    // In a bitmap, 1 is black.
    const int64_t level = ((is_bitmap ? 1 - sample : sample) * picture.white + white / 2) / white;
    if (is_deep) {
      std::fill_n(picture.pixels.data<uint16_t>() + i * copies, copies, static_cast<uint16_t>(level));
    } else {
      std::fill_n(picture.pixels.data<uint8_t>() + i * copies, copies, static_cast<uint8_t>(level));
    }
  }
  return picture;
}

}  // namespace planish
