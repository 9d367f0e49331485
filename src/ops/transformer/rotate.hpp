// Rotary position embedding, as one node.
#pragma once

#include "ops/support/term.hpp"

namespace planish {

/// Turns pairs among the leading features of its first input by the angles whose cosines and sines are the
/// other two. Those are [..., pairs], and their other axes broadcast against the first's. A pair is two
/// neighbours if `interleaved`, and otherwise one from each half. With `per_feature` the tables are
/// [..., 2 * pairs], and each half has its own.
inline constexpr std::string_view kRotate = "planish::Rotate";

/// Narrow floats are computed on as float32.
Term rotate(Term x, Term cosines, Term sines, bool interleaved);

}  // namespace planish
