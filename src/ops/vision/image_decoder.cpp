// ImageDecoder, which a build without image libraries leaves out.
#include <algorithm>

#include "ops/families.hpp"
#include "ops/support/choice.hpp"
#include "ops/vision/images/formats.hpp"

namespace planish {

#ifdef PLANISH_IMAGES
namespace {

enum class PixelFormat : uint8_t { rgb, bgr, grey };

PixelFormat pixel_format(const Attributes& attrs) {
  return chosen<PixelFormat>(attrs, "pixel_format", {"RGB", "BGR", "Grayscale"});
}

void infer_image(InferContext& ctx) {
  require(ctx.dtype(0) == DType::uint8, "the encoded image must be uint8, not {}", ctx.dtype(0));
  ctx.set_shape(0, {Dim(), Dim(), pixel_format(ctx.attrs()) == PixelFormat::grey ? 1 : 3});
}

void run_image(KernelContext& ctx) {
  const auto new_image = [&](DType dtype, Shape shape) {
    return ctx.environment().allocate(dtype, std::move(shape));
  };
  const std::string_view file(static_cast<const char*>(ctx.input(0).raw()), ctx.input(0).byte_size());
  Tensor image = decode_picture(file, ImageDetail::rgb_bytes, new_image).pixels;
  // The specification wants an empty image for a damaged file.
  if (!image) image = new_image(DType::uint8, {0, 0, 3});
  auto* pixel = image.data<uint8_t>();
  const PixelFormat format = pixel_format(ctx.attrs());
  if (format == PixelFormat::grey) {
    for (uint8_t& grey : ctx.allocate(0, {image.dim(0), image.dim(1), 1}).values<uint8_t>()) {
      // The luma of ITU-R BT.601, in 16-bit fixed point.
      grey = static_cast<uint8_t>((19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16);
      pixel += 3;
    }
    return;
  }
  for (int64_t i = 0; format == PixelFormat::bgr && i < image.size(); i += 3)
    std::swap(pixel[i], pixel[i + 2]);
  ctx.set_output(0, std::move(image));
}

}  // namespace

Picture decode_picture(std::string_view file, ImageDetail detail, NewImage new_image) {
  using namespace std::string_view_literals;
  if (is_jpeg(file)) return decode_jpeg(file, detail, new_image);
  if (is_png_or_bmp(file)) return decode_png_or_bmp(file, detail, new_image);
  if (is_netpbm(file)) return decode_netpbm(file, detail, new_image);
  const auto refuse = [file](std::string_view format, size_t offset, std::string_view signature) {
    if (file.substr(std::min(offset, file.size())).starts_with(signature)) {
      fail(ErrorCode::unsupported_operator, "{} images cannot be decoded; JPEG, PNG, BMP and PNM can",
           format);
    }
  };
  refuse("TIFF", 0, "II*\0"sv);
  refuse("TIFF", 0, "MM\0*"sv);
  refuse("WebP", 8, "WEBP");
  refuse("JPEG 2000", 4, "jP  ");
  refuse("JPEG 2000", 0, "\xff\x4f\xff\x51");
  return {};
}

OpList image_operators() {
  return {{.name = "ImageDecoder",
           .since = 20,
           .attributes = "pixel_format",
           .infer = infer_image,
           .run = run_image}};
}
#else
namespace {

[[noreturn]] void refuse_images() {
  fail(ErrorCode::unsupported_operator, "this build was configured with PLANISH_IMAGES=OFF");
}

}  // namespace

Picture decode_picture(std::string_view /*file*/, ImageDetail /*detail*/, NewImage /*new_image*/) {
  refuse_images();
}

OpList image_operators() {
  return {{.name = "ImageDecoder",
           .since = 20,
           .attributes = "pixel_format",
           .expand = [](Builder&, const Node&) -> Ids { refuse_images(); }}};
}
#endif

}  // namespace planish
