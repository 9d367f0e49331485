#pragma once

#include "ops/vision/images/formats.hpp"
#include "planish/inputs.hpp"

namespace planish {

/// In full detail. It has no pixels if the content is not a whole image. Errors call the file `name`.
Picture decode_image(std::string_view content, const std::string& name);

/// As float32, upright, in the shape that the input takes. Throws `invalid_input` if no image fits it.
Tensor image_for(const TensorInfo& input, const Picture& picture, const ImageOptions& options);

}  // namespace planish
