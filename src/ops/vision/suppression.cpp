// NonMaxSuppression, and TensorRT's EfficientNMS_TRT.
#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

/// Which axis is horizontal makes no difference to an overlap.
struct Box {
  static Box from_corners(const float* c) {
    return {{std::min(c[0], c[2]), std::min(c[1], c[3])}, {std::max(c[0], c[2]), std::max(c[1], c[3])}};
  }
  static Box from_centre(const float* c) {
    return {{c[0] - c[2] / 2, c[1] - c[3] / 2}, {c[0] + c[2] / 2, c[1] + c[3] / 2}};
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  std::array<float, 2> low;
  std::array<float, 2> high;
};

// In float32, since a threshold such as 1/7 is rounded to that too, and an overlap of just as much is kept.
bool overlap_exceeds(const Box& a, const Box& b, float threshold) {
  const float height = std::min(a.high[0], b.high[0]) - std::max(a.low[0], b.low[0]);
  const float width = std::min(a.high[1], b.high[1]) - std::max(a.low[1], b.low[1]);
  return height > 0 && width > 0 && height * width / (a.area() + b.area() - height * width) > threshold;
}

struct Candidate {
  float score;
  int64_t index;
  Box box{};
  /// Only boxes of one group suppress each other.
  int64_t group = 0;
};

/// Goes from the best score down, and keeps what overlaps nothing already kept. `locate` fills in the box and
/// group of those that it gets to.
std::vector<Candidate> suppress(std::vector<Candidate>& candidates, int64_t most, float threshold,
                                FunctionRef<void(Candidate&)> locate) {
  const auto is_worse = [](const Candidate& a, const Candidate& b) {
    return a.score < b.score || (a.score == b.score && a.index > b.index);
  };
  std::vector<Candidate> kept;
  std::make_heap(candidates.begin(), candidates.end(), is_worse);
  for (; !candidates.empty() && std::ssize(kept) < most; candidates.pop_back()) {
    std::pop_heap(candidates.begin(), candidates.end(), is_worse);
    Candidate& best = candidates.back();
    locate(best);
    count_work(std::ssize(kept) + 1);
    const auto hides = [&](const Candidate& other) {
      return other.group == best.group && overlap_exceeds(best.box, other.box, threshold);
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(best);
  }
  return kept;
}

void infer_suppression(InferContext& ctx) {
  ctx.set_dtype(0, DType::int64);
  ctx.set_shape(0, {Dim(), 3});
  const Dims &boxes = ctx.shape(0, 3), &scores = ctx.shape(1, 3);
  require(!differ(boxes[0], scores[0]) && !differ(boxes[1], scores[2]) && !differ(boxes[2], 4),
          "needs boxes [batch,count,4] and scores [batch,classes,count], but has {} and {}", boxes, scores);
}

void run_suppression(KernelContext& ctx) {
  const int64_t most = ctx.has_input(2) ? to_int(ctx.input(2)) : 0;
  const auto threshold = static_cast<float>(ctx.has_input(3) ? to_double(ctx.input(3)) : 0);
  require(threshold >= 0 && threshold <= 1, "iou_threshold must be from 0 to 1, but is {}", threshold);
  const double least_score = ctx.has_input(4) ? to_double(ctx.input(4)) : 0;
  const auto read_box = ctx.attrs().get_bool("center_point_box") ? Box::from_centre : Box::from_corners;
  const int64_t classes = ctx.input(1).dim(1), count = ctx.input(1).dim(2);
  Ints selected;
  std::vector<Candidate> candidates;
  for (int64_t row = 0; count > 0 && row < ctx.input(1).dim(0) * classes; ++row) {
    const float* scores = ctx.input(1).data<float>() + row * count;
    const float* boxes = ctx.input(0).data<float>() + row / classes * count * 4;
    candidates.clear();
    count_work(count);
    for (int64_t i = 0; i < count; ++i) {
      if (ctx.has_input(4) ? scores[i] > least_score : !std::isnan(scores[i]))
        candidates.push_back({scores[i], i});
    }
    const auto locate = [&](Candidate& candidate) { candidate.box = read_box(boxes + candidate.index * 4); };
    for (const Candidate& kept : suppress(candidates, most, threshold, locate)) {
      selected.insert(selected.end(), {row / classes, row % classes, kept.index});
    }
  }
  std::ranges::copy(selected, ctx.allocate(0, {std::ssize(selected) / 3, 3}).data<int64_t>());
}

void infer_efficient(InferContext& ctx) {
  for (const size_t i : {0, 3}) ctx.set_dtype(i, DType::int32);
  ctx.require_same_dtype({0, 1, 2});
  const Dims &boxes = ctx.shape(0), &scores = ctx.shape(1, 3);
  const auto fits = [](const Dim& size, const Dim& full) { return !differ(size, full) || !differ(size, 1); };
  require((boxes.size() == 3 || (boxes.size() == 4 && fits(boxes[2], scores[2]))) &&
              !differ(boxes[0], scores[0]) && !differ(boxes[1], scores[1]) && !differ(boxes.back(), 4),
          "boxes of shape {} do not go with scores of shape {}", boxes, scores);
  if (ctx.has_input(2)) {
    const Dims& anchors = ctx.shape(2, 3);
    require(fits(anchors[0], scores[0]) && !differ(anchors[1], scores[1]) && !differ(anchors[2], 4),
            "anchors of shape {} do not go with scores of shape {}", anchors, scores);
  }
  const int64_t most = ctx.attrs().get_int("max_output_boxes");
  ctx.set_shape(0, {scores[0], 1});
  ctx.set_shape(1, {scores[0], most, 4});
  for (const size_t i : {2, 3}) ctx.set_shape(i, {scores[0], most});
}

/// With an anchor, the numbers are corrections to it.
Box decode(const float* numbers, const float* anchor, bool is_centred) {
  if (anchor == nullptr) return is_centred ? Box::from_centre(numbers) : Box::from_corners(numbers);
  std::array<float, 4> moved{};
  for (size_t i = 0; i < moved.size(); ++i) {
    moved[i] = !is_centred ? anchor[i] + numbers[i]
               : i < 2     ? anchor[i] + numbers[i] * anchor[i + 2]
                           : anchor[i] * std::exp(numbers[i]);
  }
  return decode(moved.data(), nullptr, is_centred);
}

void run_efficient(KernelContext& ctx) {
  const Attributes& attrs = ctx.attrs();
  const Tensor& boxes = ctx.input(0);
  const int64_t count = ctx.input(1).dim(1), classes = ctx.input(1).dim(2),
                most = attrs.get_int("max_output_boxes");
  const int64_t background = attrs.get_int("background_class", -1);
  const bool has_logits = attrs.get_bool("score_activation"), is_centred = attrs.get_bool("box_coding");
  const bool ignores_class = attrs.get_bool("class_agnostic");
  const double threshold = attrs.get_float("score_threshold");
  const double least_score = has_logits ? std::log(std::max(threshold, 0.0) / (1 - threshold)) : threshold;
  const int64_t boxes_each = boxes.rank() == 4 ? boxes.dim(2) : 1;
  std::ranges::fill(ctx.output(1).values<float>(), 0);
  std::ranges::fill(ctx.output(2).values<float>(), 0);
  std::ranges::fill(ctx.output(3).values<int32_t>(), 0);
  const std::span<int32_t> counts = ctx.output(0).values<int32_t>();

  for (int64_t image = 0; image < std::ssize(counts); ++image) {
    const float* scores = ctx.input(1).data<float>() + image * count * classes;
    std::vector<Candidate> candidates;
    for (int64_t i = 0; i < count * classes; ++i) {
      if (scores[i] >= least_score && i % classes != background) candidates.push_back({scores[i], i});
    }
    const auto locate = [&](Candidate& candidate) {
      const int64_t box = image * count + candidate.index / classes, label = candidate.index % classes;
      const float* anchor =
          ctx.has_input(2) ? ctx.input(2).data<float>() + box * 4 % ctx.input(2).size() : nullptr;
      candidate.box =
          decode(boxes.data<float>() + (box * boxes_each + label % boxes_each) * 4, anchor, is_centred);
      candidate.group = ignores_class ? 0 : label;
    };
    int64_t slot = image * most;
    for (const Candidate& kept : suppress(candidates, most, attrs.get_float("iou_threshold"), locate)) {
      std::ranges::copy(kept.box.high,
                        std::ranges::copy(kept.box.low, ctx.output(1).data<float>() + slot * 4).out);
      ctx.output(2).data<float>()[slot] = has_logits ? 1 / (1 + std::exp(-kept.score)) : kept.score;
      ctx.output(3).data<int32_t>()[slot++] = static_cast<int32_t>(kept.index % classes);
    }
    counts[image] = static_cast<int32_t>(slot - image * most);
  }
}

}  // namespace

OpList suppression_operators() {
  OpList operators{{.name = "NonMaxSuppression",
                    .since = 10,
                    .inputs = {2, 5},
                    .attributes = "center_point_box",
                    .infer = infer_suppression,
                    .run = run_suppression,
                    .widens = true}};
  // TensorRT finds a plugin by name alone, so exporters have put it in all of these.
  for (const std::string_view domain : {"", "TRT", "trt.plugins"}) {
    operators.push_back({.domain = domain,
                         .name = "EfficientNMS_TRT",
                         .inputs = {2, 3},
                         .outputs = {4},
                         .attributes = kAnyAttributes,
                         .infer = infer_efficient,
                         .run = run_efficient,
                         .widens = true});
  }
  return operators;
}

}  // namespace planish
