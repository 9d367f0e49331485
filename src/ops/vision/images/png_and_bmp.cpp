#include <algorithm>
#include <cstdlib>

#include "ops/vision/images/formats.hpp"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#include <stb/stb_image.h>

namespace planish {
namespace {

/// Given memory, stb_image reads zeros past its end and does not say so. Given these callbacks, we see it
/// try.
struct Stream {
  static int read(void* self, char* to, int count) {
    Stream& stream = *static_cast<Stream*>(self);
    stream.ran_out = stream.ran_out || stream.rest.empty();
    const auto copied = static_cast<int>(stream.rest.copy(to, count));
    skip(self, copied);
    return copied;
  }
  static void skip(void* self, int count) {
    std::string_view& rest = static_cast<Stream*>(self)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int is_at_end(void* self) { return static_cast<Stream*>(self)->rest.empty() ? 1 : 0; }

  std::string_view rest;
  bool ran_out = false;
};

constexpr stbi_io_callbacks kCallbacks{Stream::read, Stream::skip, Stream::is_at_end};

/// The data of a PNG's first chunk of this type; empty if there is none. stb_image does not give chunks out.
std::string_view png_chunk(std::string_view file, std::string_view type) {
  // After the signature, each chunk is a length, a type, the data and a checksum.
  constexpr size_t kSignature = 8, kField = 4;
  if (!file.starts_with("\x89PNG")) return {};
  for (size_t start = kSignature; start + 2 * kField <= file.size();) {
    size_t length = 0;
    for (const char byte : file.substr(start, kField)) length = length << 8 | static_cast<uint8_t>(byte);
    if (file.substr(start + kField, kField) == type) return file.substr(start + 2 * kField, length);
    start += length + 3 * kField;
  }
  return {};
}

}  // namespace

Picture decode_png_or_bmp(std::string_view file, ImageDetail detail, NewImage new_image) {
  int width = 0, height = 0, stored = 0;
  Stream header{file}, depth{file}, whole{file};
  if (stbi_info_from_callbacks(&kCallbacks, &header, &width, &height, &stored) == 0 || width < 0) return {};
  const bool is_full = detail == ImageDetail::full;
  const bool is_deep = is_full && stbi_is_16_bit_from_callbacks(&kCallbacks, &depth) != 0;
  // A tRNS chunk makes one colour transparent, or gives a palette its opacities.
  const int channels = is_full && (stored % 2 == 0 || !png_chunk(file, "tRNS").empty()) ? 4 : 3;
  // A bitmap that is stored from the top down has a negative height.
  Picture picture{
      new_image(is_deep ? DType::uint16 : DType::uint8, {std::abs(int64_t{height}), width, channels}),
      is_deep ? UINT16_MAX : UINT8_MAX};
  const std::unique_ptr<void, void (*)(void*)> pixels(
      is_deep ? static_cast<void*>(
                    stbi_load_16_from_callbacks(&kCallbacks, &whole, &width, &height, &stored, channels))
              : stbi_load_from_callbacks(&kCallbacks, &whole, &width, &height, &stored, channels),
      stbi_image_free);
  if (!pixels || whole.ran_out || picture.pixels.shape() != Shape{height, width, channels}) return {};
  std::copy_n(static_cast<const std::byte*>(pixels.get()), picture.pixels.byte_size(),
              static_cast<std::byte*>(picture.pixels.raw()));
  if (is_full) picture.orientation = exif_orientation(png_chunk(file, "eXIf"));
  return picture;
}

}  // namespace planish
