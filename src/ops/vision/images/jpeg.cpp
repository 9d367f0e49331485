// JPEG goes through libjpeg, since the specification asks for its rounding of chroma; stb_image's differs.
#include <csetjmp>
#include <cstdio>
// Needs FILE declared first.
#include <jpeglib.h>
// Needs the version that jpeglib.h sets.
#include <jerror.h>

#include "ops/vision/images/formats.hpp"

namespace planish {
namespace {

class Decoder {
 public:
  Decoder() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = abandon;
    errors_.emit_message = [](j_common_ptr info, int level) {
      // Past a cut or corrupt stretch, the library would go on and make the pixels up.
      if (level < 0 && is_data_loss(info->err->msg_code)) abandon(info);
    };
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&info_); }

  // The library reports errors by jumping, so these two hold nothing that needs destroying.
  bool read_header(std::string_view file) {
    if (setjmp(failure_) != 0) return false;
    jpeg_create_decompress(&info_);
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&info_, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(&info_, TRUE);
    if (!is_ink()) info_.out_color_space = JCS_RGB;
    return true;
  }

  bool read_pixels(uint8_t* pixel, uint8_t* line) {
    if (setjmp(failure_) != 0) return false;
    jpeg_start_decompress(&info_);
    copy_lines(pixel, line);
    return true;
  }

  int orientation() const {
    // XMP and others share the APP1 marker with EXIF.
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifHeader)) return exif_orientation(data);
    }
    return 1;
  }

  int64_t height() const { return info_.image_height; }
  int64_t width() const { return info_.image_width; }

 private:
  [[noreturn]] static void abandon(j_common_ptr info) {
    std::longjmp(static_cast<Decoder*>(info->client_data)->failure_, 1);
  }

  static bool is_data_loss(int code) {
    return code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE;
  }

  bool is_ink() const { return info_.out_color_space == JCS_CMYK; }

  void copy_lines(uint8_t* pixel, uint8_t* line) {
    for (; info_.output_scanline < info_.output_height; pixel += width() * 3) {
      jpeg_read_scanlines(&info_, is_ink() ? &line : &pixel, 1);
      // CMYK is stored inverted, so each colour is what its ink and the black both let through.
      for (int64_t i = 0; is_ink() && i < width() * 3; ++i) {
        pixel[i] = static_cast<uint8_t>((line[i / 3 * 4 + i % 3] * line[i / 3 * 4 + 3] + 127) / 255);
      }
    }
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf failure_{};
};

}  // namespace

Picture decode_jpeg(std::string_view file, ImageDetail detail, NewImage new_image) {
  Decoder decoder;
  if (!decoder.read_header(file)) return {};
  Picture picture{new_image(DType::uint8, {decoder.height(), decoder.width(), 3})};
  if (detail == ImageDetail::full) picture.orientation = decoder.orientation();
  std::vector<uint8_t> line(decoder.width() * 4);
  return decoder.read_pixels(picture.pixels.data<uint8_t>(), line.data()) ? picture : Picture();
}

}  // namespace planish
