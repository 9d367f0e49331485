// Output `q * stride + r` of a transposed convolution has the phase `r`, along each axis.
#pragma once

#include "base/shape.hpp"

namespace planish::cpu {

/// The phases from `first` on, `sizes` of them along each axis.
struct PhaseBox {
  Ints first;
  Ints sizes;
};

/// All phases, cut in two along each axis where `splits` is not 0, in row-major order.
inline std::vector<PhaseBox> phase_boxes(const Ints& strides, const Ints& splits) {
  std::vector<PhaseBox> boxes{{Ints(strides.size()), strides}};
  for (size_t axis = splits.size(); axis-- > 0;) {
    if (splits[axis] == 0) continue;
    for (size_t i = 0, count = boxes.size(); i < count; ++i) {
      PhaseBox rest = boxes[i];
      boxes[i].sizes[axis] = rest.first[axis] = splits[axis];
      rest.sizes[axis] -= splits[axis];
      boxes.push_back(std::move(rest));
    }
  }
  return boxes;
}

}  // namespace planish::cpu
