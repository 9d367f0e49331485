// Image files as upright RGB. Most are that already, and are not touched again.
#include "base/fail.hpp"
#include "base/file.hpp"
#include "planish/vision.hpp"
#include "tools/inputs/images.hpp"

namespace planish::vision {
namespace {

template <class Level>
Tensor upright_rgb(const Picture& picture) {
  const int64_t channels = picture.pixels.dim(2);
  int64_t height = picture.pixels.dim(0), width = picture.pixels.dim(1), down = width * channels,
          across = channels;
  // EXIF's 1 to 4 mirror nothing, the columns, both axes, and the rows. 5 to 8 do the same after a
  // transposition.
  if (picture.orientation > 4) std::swap(height, width), std::swap(down, across);
  const int mirroring = (picture.orientation - 1) % 4;
  const Level* corner = picture.pixels.data<Level>();
  if (mirroring == 1 || mirroring == 2) corner += (width - 1) * across, across = -across;
  if (mirroring >= 2) corner += (height - 1) * down, down = -down;

  Tensor result(DType::uint8, {height, width, 3});
  auto* out = result.data<uint8_t>();
  const auto white = static_cast<float>(picture.white);
  const bool is_plain = channels == 3 && picture.white == UINT8_MAX;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const Level* const pixel = corner + y * down + x * across;
      const float opacity = channels == 4 ? pixel[3] / white : 1;
      for (int c = 0; c < 3; ++c)
        *out++ = is_plain ? pixel[c]
                          : std::lrint(UINT8_MAX * (1 - (1 - std::min(pixel[c] / white, 1.0F)) * opacity));
    }
  }
  return result;
}

Tensor decoded(std::string_view content, const std::string& name) {
  const Picture picture = planish::decode_image(content, name);
  if (!picture.pixels) fail(ErrorCode::unknown_format, "{} is not a whole JPEG, PNG, BMP or PNM image", name);
  if (picture.pixels.dtype() != DType::uint8) return upright_rgb<uint16_t>(picture);
  const bool is_ready = picture.orientation == 1 && picture.pixels.dim(2) == 3 && picture.white == UINT8_MAX;
  return is_ready ? picture.pixels : upright_rgb<uint8_t>(picture);
}

}  // namespace

Tensor read_image(const std::string& path) {
  return checking_memory([&] {
    const Bytes content = read_file(path, [&](std::string_view head) {
      // This refuses it, and says why.
      if (!is_image(head)) decoded(head, path);
      return kMaxStreamBytes;
    });
    return decoded(content.view, path);
  });
}

Tensor decode_image(std::span<const std::byte> file) {
  return checking_memory([&] { return decoded(as_text(file), "the data in memory"); });
}

}  // namespace planish::vision
