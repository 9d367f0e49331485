// Each decoder gives RGB bytes, [height, width, 3], or no tensor if the file is damaged.
#pragma once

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

/// Called before decoding starts, so that a small file that claims to be a vast image can be refused.
using NewImage = FunctionRef<Tensor(int64_t height, int64_t width)>;

Tensor decode_jpeg(std::string_view file, NewImage new_image);
Tensor decode_png_or_bmp(std::string_view file, NewImage new_image);
/// PBM, PGM and PPM, as text or as bytes.
Tensor decode_netpbm(std::string_view file, NewImage new_image);

}  // namespace planish
