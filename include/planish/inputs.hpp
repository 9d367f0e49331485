// A model's inputs from files: NumPy's arrays, and images.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "planish/engine.hpp"
#include "planish/network.hpp"

namespace planish {

/// How a JPEG, PNG, BMP or PNM file becomes a tensor. Its layout (channels first or last; grey, RGB or RGBA;
/// with or without a batch) is the one that the input declares. It is turned upright as its EXIF data says,
/// and laid on white unless the input has an alpha channel.
struct ImageOptions {
  /// 0: the size that the input fixes, or else the image's own.
  int64_t height = 0;
  int64_t width = 0;
  /// A pixel, from 0 to 255, becomes (pixel - mean) / scale. Each is one number, or one for each channel. By
  /// default the mean is 0, and the scale is 255 for an input of floats and 1 for any other. A 16-bit image
  /// keeps its own levels, with its white in place of 255, if the input has one channel or is uint16, or if
  /// one of these numbers is above 256. Numbers that are plainly for another range are `invalid_option`.
  std::vector<double> mean{};
  std::vector<double> scale{};
  /// Keeps the image's proportions by cutting off its sides, rather than stretching it.
  bool crop = false;
  bool bgr = false;
};

struct InputFile {
  std::string path{};
  /// May be left out if the model has one input, or the file is a .npz whose arrays have the inputs' names.
  std::string input{};
};

/// Reads files into the types that these inputs have. Floats may round to a narrower type; any other change
/// of a value is `invalid_input`. A sequence takes one item from each file that is for it.
/// Image options are `invalid_option` if none of the files is an image.
std::vector<Input> read_inputs(const std::vector<TensorInfo>& inputs, const std::vector<InputFile>& files,
                               const ImageOptions& images = {});
/// For all that the engine takes, its overridable inputs included.
std::vector<Input> read_inputs(const Engine& engine, const std::vector<InputFile>& files,
                               const ImageOptions& images = {});

}  // namespace planish
