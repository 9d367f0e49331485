#include <libexif/exif-data.h>

#include <memory>
#include <new>

#include "ops/vision/images/formats.hpp"

namespace planish {

int exif_orientation(std::string_view exif) {
  // JPEG stores this header before the data, and PNG does not. libexif needs it.
  const std::string block = std::string(exif.starts_with(kExifHeader) ? "" : kExifHeader).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()),
                              static_cast<unsigned>(block.size())),
      exif_data_unref);
  if (!data) throw std::bad_alloc();
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  // libexif has already converted a value that was stored in another integer type.
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

}  // namespace planish
