#pragma once

#include "planish/inputs.hpp"

namespace planish {

/// RGB or BGR bytes, [height, width, 3]; or no tensor if the content is not a whole image.
Tensor decode_image(std::string_view content, const ImageOptions& options);

/// As float32, in the shape that the input takes. Throws `invalid_input` if no image fits it.
Tensor image_for(const TensorInfo& input, const Tensor& pixels, const ImageOptions& options);

}  // namespace planish
