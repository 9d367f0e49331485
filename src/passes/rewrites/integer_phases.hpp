// A transposed convolution of stride s is an ordinary one with a set of output channels for each of the s * s
// phases of its output, which DepthToSpace then interleaves. In integers, zeros can fill the taps that a
// phase lacks.
#pragma once

#include "ops/builder.hpp"

namespace planish {

/// Whether a ConvTranspose with weights of this shape can be spelt so.
bool has_integer_phases(const Node& node, const Shape& weights);

class IntegerPhases {
 public:
  IntegerPhases(const Node& node, const Shape& weights);

  int64_t count() const { return stride_ * stride_; }
  /// The attributes and the weights of the ordinary convolution. `zero_points` has one byte, or one for each
  /// column.
  Attributes attributes() const { return {{"pads", pads_}}; }
  Tensor weights(const Tensor& codes, const Tensor* zero_points) const;
  /// From that convolution's result to the ConvTranspose's.
  ValueId interleaved(Builder& builder, ValueId phases) const;

 private:
  int64_t stride_;
  Ints taps_, pads_;
  /// What is cropped from the interleaved image.
  Ints starts_, ends_;
};

}  // namespace planish
