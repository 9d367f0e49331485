// What Slice, Pad, Split and Transpose do to each axis, for rewrites and backends as well as their kernels.
//
// Each function reads a node as its shape rule does, and throws `Undetermined` likewise. A rewrite passes
// `InputFacts(builder, node)`, and a backend `InferContext(request.node, request.inputs, {})`.
#pragma once

#include "ops/support/input_facts.hpp"

namespace planish {

/// Output element i along the axis is input element `start + i * step`.
struct SliceAxis {
  Dim start;
  Dim length;
  Dim step;
};

/// One for every axis of the input, sliced or not.
std::vector<SliceAxis> slice_axes(const InferContext& ctx);

/// The source of a `strided_copy`, in elements of a dense tensor.
struct SourceBox {
  int64_t offset = 0;
  Ints strides{};
};

SourceBox slice_box(const InferContext& ctx);

/// Negative amounts crop, and do so before anything is reflected or wrapped.
struct PadAxis {
  Dim before;
  Dim after;
};

/// One for every axis of the input, padded or not.
std::vector<PadAxis> pad_axes(const InferContext& ctx);

enum class PadMode : uint8_t { constant, reflect, edge, wrap };

PadMode pad_mode(const Attributes& attrs);

/// The position in [0, length) that a position outside it copies. Not for `constant`, nor for an empty axis.
int64_t pad_source(PadMode mode, int64_t position, int64_t length);

/// Output axis i of a Transpose is input axis `result[i]`.
std::vector<size_t> transpose_axes(const Attributes& attrs, size_t rank);

struct SplitParts {
  size_t axis = 0;
  /// One for each output.
  Dims lengths{};
};

SplitParts split_parts(const InferContext& ctx);

}  // namespace planish
