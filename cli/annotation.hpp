#pragma once

#include "planish/vision.hpp"

namespace planish::cli {

/// A JPEG or PNG file of the picture, with the boxes, labels and masks drawn on it.
std::vector<std::byte> annotated(const Tensor& pixels, const vision::Detections& found, bool as_jpeg);

}  // namespace planish::cli
