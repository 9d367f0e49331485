// How a picture becomes a model's input.
#pragma once

#include "planish/vision.hpp"
#include "vision/sketch.hpp"

namespace planish::vision {

struct Extent {
  explicit operator bool() const { return height > 0 && width > 0; }

  int64_t height = 0, width = 0;
};

struct Preparation {
  enum class Fit : uint8_t {
    stretch,
    /// Keeps the proportions, and fills the rest of `size` with grey.
    letterbox,
    /// Keeps the proportions, and covers `size`.
    cover,
  };
  /// OpenCV's linear filter reads two pixels however much it shrinks. Pillow's filters widen.
  enum class Filter : uint8_t { nearest, linear, antialiased_linear, antialiased_cubic };

  Fit fit = Fit::stretch;
  Extent size{};
  /// With `cover`, a limit on the longer side, if it is not 0.
  int64_t longest = 0;
  /// With `letterbox`, if it is not 0, the grey reaches only to a multiple of this.
  int64_t stride = 0;
  /// The middle that is kept afterwards, if any.
  Extent crop{};
  /// Where the middle is half a pixel in, torchvision rounds to even and transformers rounds down.
  bool rounds_crop_to_even = false;
  Filter filter = Filter::linear;
  std::vector<double> mean{0}, scale{255};
  bool bgr = false;
};

/// What the model's input for pictures asks of them. A size that it leaves open is 0.
struct ImageInput {
  /// Throws `invalid_model` if it takes no pictures.
  explicit ImageInput(const TensorInfo& info);

  std::string name;
  DType dtype;
  int64_t batch = 1, channels = 3;
  Extent size;
  bool has_channels_last = false;
};

/// With the user's options, and the size that the model fixes.
Preparation adapted(Preparation preparation, const ModelOptions& options, const ImageInput& input);

/// Where a picture lies in the model's input. Each is a height and a width, in float64.
struct Geometry {
  Geometry(Term image, const Preparation& preparation);

  Term original, resized, input;
  /// Of the resized picture's corner. It is negative where that is cut off.
  Term offset;
};

/// The pipeline's input.
Term image_in(Sketch& sketch);

Term prepared(Term image, const Preparation& preparation, const ImageInput& input);

}  // namespace planish::vision
