// The decoders of image files, for the ImageDecoder operator and for pictures that are given as inputs.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/function_ref.hpp"
#include "planish/tensor.hpp"

namespace planish {

inline bool is_jpeg(std::string_view head) {
  return head.starts_with("\xff\xd8");
}
inline bool is_png_or_bmp(std::string_view head) {
  return head.starts_with("\x89PNG") || head.starts_with("BM");
}
inline bool is_netpbm(std::string_view head) {
  return head.size() > 1 && head[0] == 'P' && head[1] >= '1' && head[1] <= '6';
}
inline bool is_image(std::string_view head) {
  return is_jpeg(head) || is_png_or_bmp(head) || is_netpbm(head);
}

enum class ImageDetail : uint8_t {
  rgb_bytes,  ///< As ImageDecoder specifies: three channels of 8 bits, in the order that they are stored.
  full,       ///< With the file's 16 bits, alpha channel and orientation, where it has them.
};

struct Picture {
  /// RGB or RGBA of uint8 or uint16, [height, width, channels]; no tensor if the file is damaged.
  Tensor pixels{};
  /// The level of full brightness, and of full opacity.
  int white = UINT8_MAX;
  /// EXIF's code, from 1 to 8, for how the pixels must be turned and mirrored to be upright.
  int orientation = 1;
};

/// Called before decoding starts, so that a small file that claims to be a vast image can be refused.
using NewImage = FunctionRef<Tensor(DType, Shape)>;

/// By the file's content. Throws `unsupported_operator` for a format that it knows but cannot decode.
Picture decode_picture(std::string_view file, ImageDetail detail, NewImage new_image);

Picture decode_jpeg(std::string_view file, ImageDetail detail, NewImage new_image);
Picture decode_png_or_bmp(std::string_view file, ImageDetail detail, NewImage new_image);
/// PBM, PGM and PPM, as text or as bytes.
Picture decode_netpbm(std::string_view file, ImageDetail detail, NewImage new_image);

inline constexpr std::string_view kExifHeader{"Exif\0\0", 6};

/// The orientation in a block of EXIF data; 1 if it has no valid one.
int exif_orientation(std::string_view exif);

}  // namespace planish
