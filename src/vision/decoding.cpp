#include "vision/decoding.hpp"

#include "base/dtype.hpp"

namespace planish::vision {
namespace {

/// Each has a row for each box.
struct Candidates {
  Candidates rows(Term positions) const {
    return {gather(corners, positions), gather(scores, positions), gather(classes, positions),
            coefficients ? gather(coefficients, positions) : Term()};
  }

  /// In the pixels of the model's input, until the last step.
  Term corners{};
  Term scores{}, classes{};
  /// Of the prototypes of the masks, if there are any.
  Term coefficients{};
};

Term places_of(Term condition) {
  return pick(op("NonZero", {condition}, {}, DType::int64), 0);
}

Term count_up_to(Term end) {
  return op("Range", {number_like(end, 0), end, number_like(end, 1)});
}

Term corners_of(Term centred) {
  const Term centre = slice(centred, 0, 2, 1), half = slice(centred, 2, 4, 1) / 2;
  return concat({centre - half, centre + half}, 1);
}

/// A height and a width, in the order of a box's corners.
Term by_corner(Term sizes) {
  return cast(gather(sizes, sizes.sketch->ints({1, 0, 1, 0})), DType::float32);
}

class Decoder {
 public:
  Decoder(const DetectorLayout& layout, const std::vector<Term>& outputs, const Geometry& geometry,
          const Thresholds& thresholds)
      : layout_(layout),
        outputs_(outputs),
        geometry_(geometry),
        thresholds_(thresholds),
        sketch_(*geometry.input.sketch) {}

  void write_outputs() const {
    const Candidates all = candidates();
    Candidates best = all.rows(best_of(all.scores, thresholds_.max_detections));
    const Term moved =
        (best.corners - by_corner(geometry_.offset)) * by_corner(geometry_.original / geometry_.resized);
    best.corners = op("Min", {op("Relu", {moved}), by_corner(geometry_.original)});
    Term masks = best.coefficients ? masks_of(best.coefficients, best.corners) : Term();
    if (masks) {
      // As in Ultralytics, an object that covers no pixel is none.
      const Term filled = places_of(largest(largest(cast(masks, DType::uint8), 2), 1));
      best = best.rows(filled), masks = gather(masks, filled);
    }
    const Dim count = Dim::symbol("detections");
    sketch_.output("boxes", best.corners, Dims{count, 4});
    sketch_.output("scores", best.scores, Dims{count});
    sketch_.output("classes", cast(best.classes, DType::int64), Dims{count});
    if (masks)
      sketch_.output("masks", masks, Dims{count, Dim::symbol("image_height"), Dim::symbol("image_width")});
  }

 private:
  /// For the first picture of the batch.
  Term first(const std::optional<ModelOutput>& output) const {
    const Term term = pick(outputs_[output.value().index], 0);
    return cast(term, is_float(term.dtype) ? DType::float32 : DType::int64);
  }

  Term in_pixels(Term centred_shares) const {
    return corners_of(centred_shares) * by_corner(geometry_.input);
  }

  Term coefficients_in(Term rows) const {
    return layout_.prototypes ? slice(rows, -layout_.prototypes->shape[1], INT64_MAX, 1) : Term();
  }

  Candidates confident(const Candidates& all) const {
    return all.rows(places_of(all.scores > thresholds_.confidence));
  }

  Candidates candidates() const {
    if (layout_.table) return layout_.class_count > 0 ? from_class_scores() : from_finished_rows();
    if (layout_.logits) return layout_.family == Family::detr ? from_softmax() : from_sigmoids();
    Candidates given{first(layout_.boxes), first(layout_.scores), first(layout_.classes)};
    if (!layout_.count) return confident(given);
    return confident(given.rows(count_up_to(op("Reshape", {first(layout_.count), sketch_.ints({})}))));
  }

  /// Only the best score of each box is taken from the whole table, and few boxes pass.
  Candidates from_class_scores() const {
    const bool has_objectness = layout_.family == Family::yolo_objectness;
    const int64_t axis = layout_.has_rows ? 1 : 0, start = has_objectness ? 5 : 4,
                  end = start + layout_.class_count;
    const Term table = first(layout_.table);
    Term scores = largest(slice(table, start, end, axis), axis);
    if (has_objectness) scores = scores * pick(table, 4, axis);
    const Term passed = places_of(scores > thresholds_.confidence);
    const Term rows = layout_.has_rows ? gather(table, passed) : op("Transpose", {gather(table, passed, 1)});
    const bool is_yolo = layout_.family != Family::rt_detr;
    const Candidates found{is_yolo ? corners_of(rows) : in_pixels(rows), gather(scores, passed),
                           place_of_largest(slice(rows, start, end, 1), 1), coefficients_in(rows)};
    return is_yolo ? suppressed(found) : found;
  }

  Candidates suppressed(const Candidates& all) const {
    const Term each_class = count_up_to(number_like(all.classes, static_cast<double>(layout_.class_count)));
    const Term is_own = op("Equal", {unsqueeze(each_class, {1}), all.classes}, {}, DType::boolean);
    const Term by_class = cast(is_own, DType::float32) * all.scores;
    const Term kept =
        op("NonMaxSuppression",
           {unsqueeze(all.corners, {0}), unsqueeze(by_class, {0}), sketch_.ints({thresholds_.max_detections}),
            sketch_.vector({thresholds_.iou}, DType::float32), sketch_.vector({0}, DType::float32)},
           {}, DType::int64);
    return all.rows(pick(kept, 2, 1));
  }

  Candidates from_finished_rows() const {
    const Term rows = first(layout_.table);
    return confident({layout_.family == Family::rt_detr ? in_pixels(rows) : slice(rows, 0, 4, 1),
                      pick(rows, 4, 1), pick(rows, 5, 1), coefficients_in(rows)});
  }

  Candidates from_softmax() const {
    const Term objects = slice(op("Softmax", {first(layout_.logits)}), 0, -1, 1);
    return confident({in_pixels(first(layout_.boxes)), largest(objects, 1), place_of_largest(objects, 1)});
  }

  /// One box may be of several classes.
  Candidates from_sigmoids() const {
    const Term scores = op("Sigmoid", {first(layout_.logits)});
    const Term places = op("NonZero", {scores > thresholds_.confidence}, {}, DType::int64);
    const Term queries = pick(places, 0), classes = pick(places, 1);
    const Term flat = op("Reshape", {scores, sketch_.ints({-1})});
    return {gather(in_pixels(first(layout_.boxes)), queries),
            gather(flat, queries * sizes_of(scores, 1, 2) + classes), classes};
  }

  /// A weighted sum of the prototypes, which cover the model's input, is positive inside an object.
  Term masks_of(Term coefficients, Term boxes) const {
    const auto whole = [](Term sizes) { return cast(sizes, DType::int64); };
    const auto resized = [&](Term planes, Term sizes) {
      return op("Resize", {planes, {}, {}, whole(sizes)}, {{"mode", "linear"}, {"axes", Ints{1, 2}}});
    };
    const Term prototypes = first(layout_.prototypes);
    Term planes = op("MatMul", {coefficients, op("Flatten", {prototypes})});
    planes = op("Reshape", {planes, concat({sizes_of(planes, 0, 1), sizes_of(prototypes, 1, 3)})},
                {{"allowzero", 1}});
    planes = op("Slice", {resized(planes, geometry_.input), whole(geometry_.offset),
                          whole(geometry_.offset + geometry_.resized), sketch_.ints({1, 2})});
    // `corner` is 0 for the columns, and 1 for the rows.
    const auto is_in_box = [&](int64_t corner) {
      const Term places = count_up_to(cast(pick(geometry_.original, 1 - corner), DType::float32));
      const auto is = [&](const char* comparison, int64_t side) {
        return op(comparison, {places, slice(boxes, side, side + 1, 1)}, {}, DType::boolean);
      };
      return unsqueeze(op("And", {is("GreaterOrEqual", corner), is("Less", corner + 2)}), {1 + corner});
    };
    return op("And", {op("And", {resized(planes, geometry_.original) > 0, is_in_box(0)}), is_in_box(1)});
  }

  const DetectorLayout& layout_;
  const std::vector<Term>& outputs_;
  const Geometry& geometry_;
  const Thresholds& thresholds_;
  Sketch& sketch_;
};

}  // namespace

void decode_detections(const DetectorLayout& layout, const std::vector<Term>& outputs,
                       const Geometry& geometry, const Thresholds& thresholds) {
  Decoder(layout, outputs, geometry, thresholds).write_outputs();
}

}  // namespace planish::vision
