// From a detector's outputs to boxes in the picture's own pixels.
#pragma once

#include "vision/families.hpp"

namespace planish::vision {

struct Thresholds {
  double confidence = 0.25, iou = 0.5;
  int64_t max_detections = 300;
};

/// Gives the sketch the outputs "boxes", "scores", "classes" and perhaps "masks". `outputs` are the model's.
void decode_detections(const DetectorLayout& layout, const std::vector<Term>& outputs,
                       const Geometry& geometry, const Thresholds& thresholds);

}  // namespace planish::vision
