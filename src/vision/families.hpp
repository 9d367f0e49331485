// Which kind of detector a model is, and what each of its outputs holds.
#pragma once

#include "vision/description.hpp"

namespace planish::vision {

enum class Family : uint8_t { yolo, yolo_objectness, yolo_end_to_end, efficient_nms, detr, rt_detr };

/// An output of the model, as it is for a picture of the usual size.
struct ModelOutput {
  size_t rank() const { return shape.size(); }

  size_t index = 0;
  std::string name{};
  DType dtype = DType::undefined;
  /// -1 where a size depends on the data.
  Shape shape{};
};

/// The outputs that a family does not have are unset.
struct DetectorLayout {
  Family family = Family::yolo;
  /// All of a box's numbers together, as YOLO gives them: in a row, or else in a column.
  std::optional<ModelOutput> table{};
  bool has_rows = true;
  /// Of a table that has a score for each class.
  int64_t class_count = 0;
  /// Of the masks.
  std::optional<ModelOutput> prototypes{};
  std::optional<ModelOutput> boxes{}, scores{}, classes{}, count{}, logits{};
};

/// `asked` is the name of a family, or empty. Throws `invalid_option` if the outputs do not fit it, or could
/// be those of several.
DetectorLayout detector_layout(const Network& network, const std::vector<ModelOutput>& outputs,
                               const Description& description, Extent size, std::string_view asked);

/// The family's custom.
Preparation usual_preparation(Family family, const Description& description);

}  // namespace planish::vision
