#include "base/fail.hpp"
#include "vision/decoding.hpp"
#include "vision/pipeline.hpp"

namespace planish::vision {
namespace {

Thresholds thresholds_of(const DetectorOptions& options) {
  const Thresholds usual;
  const Thresholds chosen{options.confidence.value_or(usual.confidence), options.iou.value_or(usual.iou),
                          options.max_detections.value_or(usual.max_detections)};
  for (const auto& [name, value] :
       {std::pair("confidence", chosen.confidence), std::pair("iou", chosen.iou)}) {
    if (!(value >= 0 && value <= 1))
      fail(ErrorCode::invalid_option, "{} is a fraction from 0 to 1, not {}", name, value);
  }
  if (chosen.max_detections < 1)
    fail(ErrorCode::invalid_option, "max_detections is at least 1, not {}", chosen.max_detections);
  return chosen;
}

std::shared_ptr<Pipeline::Impl> open_detector(const Source& source, const DetectorOptions& options) {
  const Thresholds thresholds = thresholds_of(options);
  const std::vector<Setting> settings{
      {"confidence", text("{}", thresholds.confidence), options.confidence.has_value()},
      {"iou", text("{}", thresholds.iou), options.iou.has_value()},
      {"max_detections", text("{}", thresholds.max_detections), options.max_detections.has_value()},
      {"family", options.family, !options.family.empty()}};
  return Pipeline::Impl::open(source, "detector", options.model, settings, [&](const BareModel& model) {
    const DetectorLayout layout = detector_layout(model.network(), model.outputs(), model.description(),
                                                  model.usual_size(), options.family);
    const Preparation usual = usual_preparation(layout.family, model.description());
    if (layout.prototypes && options.model.fit == "crop")
      fail(ErrorCode::invalid_option, "masks need the whole picture, so fit cannot be crop");
    return model.surrounded(usual, [&](const std::vector<Term>& outputs, const Geometry& geometry) {
      decode_detections(layout, outputs, geometry, thresholds);
    });
  });
}

}  // namespace

Detector::Detector(const Source& source, const DetectorOptions& options)
    : Pipeline(open_detector(source, options)) {}

Detections Detector::operator()(const TensorView& pixels) const {
  const Outputs found = impl_->run(pixels);
  const bool has_masks = engine().outputs().back().name == "masks";
  return {found["boxes"], found["scores"], found["classes"], impl_->labels_of(found["classes"]),
          has_masks ? found["masks"] : Tensor()};
}

Detections Detector::operator()(const std::string& path) const {
  return (*this)(read_image(path).view());
}

}  // namespace planish::vision
