// The size that each element of a result is judged against.
#pragma once

#include "base/shape.hpp"

namespace planish {

/// For each element, the size of the values around it, of which its error may be the fraction `tolerance`.
///
/// An element's own value will not do, since a sum can cancel to nearly 0 and keep the error of its terms.
/// Nor will the tensor's largest value, since boxes of 640 then hide any error in the scores beside them. So
/// each element gets a few times the size of its channel, row or column, or many times that of its
/// neighbours, whichever is least. No size is above the largest finite value, which is what all get in an
/// even tensor.
///
/// tests/support/local_sizes.py has the same rule.
std::vector<double> local_sizes(std::span<const double> values, IntSpan shape, double tolerance);

}  // namespace planish
