// Some of the positions along one axis, as a Slice or a Gather picks them.
#pragma once

#include "ops/builder.hpp"

namespace planish {

struct Selection {
  /// The same positions along this axis of another value.
  ValueId of(Builder& builder, ValueId id, size_t axis) const;

  /// Whether it drops enough of an axis of this size to be worth a copy.
  bool is_narrow(const Builder& builder, const Dim& size) const;

  /// Whether it is the first position or the last. Those are the only one on an axis that is broadcast.
  bool is_at_an_end(const Builder& builder) const;

  /// A vector for Gather. Without it, the bounds are Slice's.
  ValueId indices = kNoValue;
  int64_t start = 0;
  int64_t end = INT64_MAX;
  int64_t step = 1;
};

/// The window of a Conv that computes only a selection of one spatial axis.
struct CroppedWindow {
  /// Throws `Undetermined` unless the new pads are known.
  CroppedWindow(const Builder& builder, const Node& convolution, const Selection& selection, size_t axis);

  bool crops_input() const { return before < 0 || after < 0; }
  ValueId emit(Builder& builder, const Node& convolution) const;

  size_t spatial_axis;
  Attributes attrs;
  /// The pads along that axis. A negative one crops the input.
  int64_t before, after;
};

}  // namespace planish
