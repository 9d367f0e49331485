#include "vision/families.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/dtype.hpp"
#include "base/fail.hpp"
#include "compiler/network_impl.hpp"

namespace planish::vision {
namespace {

constexpr std::array<std::string_view, 6> kFamilyNames{
    "yolo", "yolo-objectness", "yolo-end-to-end", "efficient-nms", "detr", "rt-detr"};
// Four corners, a score and a class.
constexpr int64_t kFinishedWidth = 6;

std::string_view name_of(Family family) {
  return kFamilyNames[static_cast<size_t>(family)];
}

/// Whether that is the number of cells in YOLO's grids, of strides from 8 to 32 or 64, times the anchors of
/// each.
bool fills_grids(int64_t count, Extent size, int64_t anchors) {
  for (int64_t stride = 8, cells = 0; stride <= 64; stride *= 2) {
    cells += (size.height / stride) * (size.width / stride);
    if (stride >= 32 && cells * anchors == count) return true;
  }
  return false;
}

/// Each output gets the role that its type and shape suggest.
DetectorLayout roles_of(const std::vector<ModelOutput>& outputs) {
  DetectorLayout roles;
  const auto offer = [](std::optional<ModelOutput>& role, const ModelOutput& output) {
    role = role.value_or(output);
  };
  for (const ModelOutput& output : outputs) {
    if (!is_float(output.dtype)) {
      const bool is_count =
          output.rank() == 1 || (output.rank() == 2 && output.shape[1] == 1 && !roles.count);
      if (is_count || output.rank() == 2) offer(is_count ? roles.count : roles.classes, output);
    } else if (output.rank() == 3) {
      const bool is_boxes = output.shape[2] == 4 && output.name.find("logits") == std::string::npos;
      offer(is_boxes ? roles.boxes : roles.table, output);
    } else if (output.rank() == 2 || output.rank() == 4) {
      offer(output.rank() == 2 ? roles.scores : roles.prototypes, output);
    }
  }
  if (roles.boxes) std::swap(roles.table, roles.logits);
  // YOLOv5 may add the raw maps of its three grids.
  if (!roles.table || outputs.size() != 2) roles.prototypes.reset();
  return roles;
}

struct Fitting {
  DetectorLayout layout;
  /// Whether the model shows signs of being so, rather than merely allowing it.
  bool is_likely;
};

std::vector<Fitting> table_fittings(DetectorLayout roles, const Description& description, Extent size) {
  const Shape shape = roles.table.value().shape;
  const int64_t named = std::ssize(description.labels),
                masks = roles.prototypes ? roles.prototypes->shape[1] : 0;
  const bool is_plain = !description.is_end_to_end && !description.is_rt_detr;
  std::vector<Fitting> fittings;
  const auto offer = [&](Family family, bool has_rows, int64_t classes, bool is_likely) {
    roles.family = family, roles.has_rows = has_rows, roles.class_count = classes;
    fittings.push_back({roles, is_likely});
  };
  // A pose model's keypoints follow the scores, and are not read.
  const bool has_keypoints = description.task == "pose" && named > 0;
  const auto classes_in = [&](int64_t width, int64_t leading) {
    return has_keypoints ? std::min(named, width - leading) : width - leading - masks;
  };
  const auto is_named = [&](int64_t classes) { return named == classes; };

  const int64_t in_column = classes_in(shape[1], 4), in_row = classes_in(shape[2], 4);
  if (in_column > 0 && (shape[1] <= shape[2] || is_named(in_column))) {
    offer(Family::yolo, false, in_column,
          is_plain && (named > 0 ? is_named(in_column) : shape[2] != kFinishedWidth + masks));
  } else if (in_row > 0) {
    offer(Family::yolo, true, in_row, is_plain && is_named(in_row) && fills_grids(shape[1], size, 1));
  }
  if (in_row > 1) {
    const bool has_anchors = fills_grids(shape[1], size, 3);
    // With one box for each cell it may be a YOLOX, whose boxes are still to be decoded.
    const bool is_likely =
        named > 0 ? is_named(in_row - 1) && (has_anchors || shape[2] != kFinishedWidth + masks) : has_anchors;
    offer(Family::yolo_objectness, true, in_row - 1, is_plain && is_likely);
  }
  if (shape[2] == kFinishedWidth + masks || (has_keypoints && shape[2] > kFinishedWidth)) {
    constexpr int64_t kUsualRows = 300;
    offer(Family::yolo_end_to_end, true, 0,
          !description.is_rt_detr && (description.is_end_to_end || shape[1] == kUsualRows));
  }
  // Ultralytics has written both forms, which are alike in width for two classes.
  if (shape[2] == kFinishedWidth || in_row > 0)
    offer(Family::rt_detr, true, shape[2] == kFinishedWidth ? 0 : in_row,
          description.is_rt_detr && named != 2);
  return fittings;
}

/// DETR has a softmax, with a last class for no object. Its successors have a sigmoid for each class.
bool has_sigmoids(const Network& network, const Description& description, int64_t width) {
  const int64_t named = std::ssize(description.labels);
  if (named == width || named + 1 == width) return named == width && description.model_type != "detr";
  bool is_deformable = false;
  for_each_node(network.impl().model.graph,
                [&](const Node& node) { is_deformable = is_deformable || node.is("GridSample"); });
  return is_deformable;
}

std::vector<Fitting> fittings_of(const Network& network, DetectorLayout roles, const Description& description,
                                 Extent size) {
  if (roles.table) return table_fittings(roles, description, size);
  const auto as = [&](Family family, bool is_likely) {
    roles.family = family;
    return Fitting{roles, is_likely};
  };
  if (roles.boxes && roles.scores && roles.classes) {
    if (roles.count) return {as(Family::efficient_nms, true)};
    return {as(Family::rt_detr,
               std::ranges::count(network.inputs(), "orig_target_sizes", &TensorInfo::name) > 0)};
  }
  if (!roles.logits) return {};
  const bool is_later = has_sigmoids(network, description, roles.logits->shape[2]);
  return {as(Family::detr, !is_later), as(Family::rt_detr, is_later)};
}

}  // namespace

DetectorLayout detector_layout(const Network& network, const std::vector<ModelOutput>& outputs,
                               const Description& description, Extent size, std::string_view asked) {
  if (!asked.empty() && std::ranges::count(kFamilyNames, asked) == 0)
    fail(ErrorCode::invalid_option, "there is no family \"{}\"; there are {}", asked,
         fmt::join(kFamilyNames, ", "));
  if (description.task == "obb")
    fail(ErrorCode::invalid_model, "the model gives rotated boxes, which are not supported");
  const std::vector<Fitting> fittings = fittings_of(network, roles_of(outputs), description, size);
  const auto is_chosen = [&](const Fitting& each) {
    return asked.empty() ? each.is_likely : name_of(each.layout.family) == asked;
  };
  if (std::ranges::count_if(fittings, is_chosen) == 1)
    return std::ranges::find_if(fittings, is_chosen)->layout;

  std::vector<std::string> shown;
  for (const ModelOutput& output : outputs)
    shown.push_back(text("{} {}{}", output.name, output.dtype, output.shape));
  const std::string subject = text("the model's outputs ({})", fmt::join(shown, ", "));
  if (fittings.empty())
    fail(ErrorCode::invalid_model, "{} are not those of any detector that Planish knows", subject);
  std::vector<std::string_view> names;
  for (const Fitting& each : fittings) names.push_back(name_of(each.layout.family));
  fail(ErrorCode::invalid_option, "{} {}; give family (--family) as one of: {}", subject,
       asked.empty() ? "do not tell its family" : text("are not those of {}", asked), fmt::join(names, ", "));
}

Preparation usual_preparation(Family family, const Description& description) {
  if (description.preparation) return *description.preparation;
  if (family == Family::detr) {
    Preparation preparation = imagenet_preparation();
    preparation.size = {800, 800}, preparation.longest = 1333, preparation.crop = {};
    return preparation;
  }
  const Extent size = description.size ? description.size : Extent{640, 640};
  if (family != Family::rt_detr)
    return {.fit = Preparation::Fit::letterbox, .size = size, .stride = description.stride};
  return {.size = size,
          .filter =
              description.is_rt_detr ? Preparation::Filter::linear : Preparation::Filter::antialiased_linear};
}

}  // namespace planish::vision
