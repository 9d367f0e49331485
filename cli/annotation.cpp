#include "annotation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#ifdef PLANISH_IMAGES
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#include <stb/stb_easy_font.h>
#include <stb/stb_image_write.h>
#endif

namespace planish::cli {

#ifdef PLANISH_IMAGES

namespace {

using Colour = std::array<uint8_t, 3>;

constexpr Colour kWhite{255, 255, 255};
// All are dark enough for white text.
constexpr std::array<Colour, 8> kClassColours{{{200, 30, 45},
                                               {0, 95, 190},
                                               {0, 130, 70},
                                               {150, 45, 170},
                                               {195, 90, 0},
                                               {0, 125, 140},
                                               {120, 85, 40},
                                               {190, 25, 120}}};

struct Rectangle {
  float left, top, right, bottom;
};

class Canvas {
 public:
  explicit Canvas(const Tensor& pixels)
      : pixels_(pixels.clone()),
        height_(static_cast<int>(pixels.dim(0))),
        width_(static_cast<int>(pixels.dim(1))),
        unit_(std::max(1.0F, std::round(static_cast<float>(height_ + width_) / 900))) {}

  void tint(const bool* mask, Colour colour) {
    auto* const levels = pixels_.data<uint8_t>();
    for (int64_t i = 0; i < pixels_.size(); ++i) {
      if (mask[i / 3]) levels[i] = (levels[i] + colour[i % 3]) / 2;
    }
  }

  void outline(Rectangle box, Colour colour) {
    const float line = unit_ + 1;
    fill({box.left, box.top, box.right, box.top + line}, colour);
    fill({box.left, box.bottom - line, box.right, box.bottom}, colour);
    fill({box.left, box.top, box.left + line, box.bottom}, colour);
    fill({box.right - line, box.top, box.right, box.bottom}, colour);
  }

  /// Above the corner, or as near as there is room. The text is printable ASCII.
  void tag(float x, float y, std::string text, Colour colour) {
    // The font gives each stroke as four corners, of four floats each.
    constexpr size_t kQuadFloats = 16, kMaxQuadsPerLetter = 20;
    const float width = static_cast<float>(stb_easy_font_width(text.data()) + 3) * unit_, height = 12 * unit_;
    x = std::max(0.0F, std::min(std::round(x), static_cast<float>(width_) - width));
    y = std::max(0.0F, std::round(y) - height);
    fill({x, y, x + width, y + height}, colour);
    std::vector<float> quads(text.size() * kMaxQuadsPerLetter * kQuadFloats);
    const int count = stb_easy_font_print(2, 2, text.data(), nullptr, quads.data(),
                                          static_cast<int>(quads.size() * sizeof(float)));
    for (int i = 0; i < count; ++i) {
      const float* const quad = &quads[i * kQuadFloats];
      fill({x + quad[0] * unit_, y + quad[1] * unit_, x + quad[8] * unit_, y + quad[9] * unit_}, kWhite);
    }
  }

  std::vector<std::byte> encoded(bool as_jpeg) const {
    constexpr int kJpegQuality = 90;
    std::vector<std::byte> file;
    const auto append = [](void* to, void* data, int size) {
      auto& bytes = *static_cast<std::vector<std::byte>*>(to);
      bytes.insert(bytes.end(), static_cast<std::byte*>(data), static_cast<std::byte*>(data) + size);
    };
    const int is_done =
        as_jpeg ? stbi_write_jpg_to_func(append, &file, width_, height_, 3, pixels_.raw(), kJpegQuality)
                : stbi_write_png_to_func(append, &file, width_, height_, 3, pixels_.raw(), 0);
    if (is_done == 0) throw Error(ErrorCode::out_of_memory, "out of memory for the copy of a picture");
    return file;
  }

 private:
  void fill(Rectangle area, Colour colour) {
    // NaN counts as 0.
    const auto within = [](float place, int size) {
      return std::lrint(std::min(std::max(0.0F, place), static_cast<float>(size)));
    };
    auto* const levels = pixels_.data<uint8_t>();
    for (int64_t y = within(area.top, height_); y < within(area.bottom, height_); ++y) {
      for (int64_t x = within(area.left, width_); x < within(area.right, width_); ++x)
        std::ranges::copy(colour, levels + (y * width_ + x) * 3);
    }
  }

  Tensor pixels_;
  int height_, width_;
  /// The size of one of the font's pixels.
  float unit_;
};

}  // namespace

std::vector<std::byte> annotated(const Tensor& pixels, const vision::Detections& found, bool as_jpeg) {
  Canvas canvas(pixels);
  const int64_t* const classes = found.classes.data<int64_t>();
  const auto colour_of = [&](size_t i) {
    return kClassColours[static_cast<uint64_t>(classes[i]) % kClassColours.size()];
  };
  for (size_t i = 0; found.masks && i < found.labels.size(); ++i)
    canvas.tint(found.masks.data<bool>() + i * pixels.size() / 3, colour_of(i));
  // The best comes last, and so lies on top.
  for (size_t i = found.labels.size(); i-- > 0;) {
    const float* const box = found.boxes.data<float>() + 4 * i;
    canvas.outline({box[0], box[1], box[2], box[3]}, colour_of(i));
    const bool is_in_font = std::ranges::all_of(found.labels[i], [](char c) { return c >= ' ' && c <= '~'; });
    const std::string name = is_in_font ? found.labels[i] : fmt::format("class {}", classes[i]);
    canvas.tag(box[0], box[1], fmt::format("{:.40} {:.2f}", name, found.scores.data<float>()[i]),
               colour_of(i));
  }
  return canvas.encoded(as_jpeg);
}

#else

std::vector<std::byte> annotated(const Tensor& /*pixels*/, const vision::Detections& /*found*/,
                                 bool /*as_jpeg*/) {
  throw Error(ErrorCode::unsupported_operator, "this build of Planish has no support for images");
}

#endif

}  // namespace planish::cli
