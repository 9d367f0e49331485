// Rounds the weights of a convolution so that their errors cancel. Neighbouring pixels are alike, so what
// rounding takes from one tap can be given to the next ones. This is GPTQ (Frantar et al., 2022) for data
// whose correlation falls by a fixed factor with each pixel, where it comes down to error diffusion.
#pragma once

#include "base/shape.hpp"

namespace planish::qdq {

class TapRounder {
 public:
  /// `correlation` is that of two neighbouring pixels. With 0, each weight is rounded to its nearest level.
  TapRounder(const Shape& kernel, const Ints& dilations, double correlation);

  /// Takes weights in units of their step, as [any, taps, count], and leaves whole numbers up to `limit` in
  /// size. A weight at the limit stays there, so that the step can be found again from the result.
  void round(std::span<float> levels, int64_t count, float limit) const;

 private:
  struct Share {
    int64_t tap;
    float weight;
  };

  /// For each tap, the later ones that take its error.
  std::vector<std::vector<Share>> shares_;
};

}  // namespace planish::qdq
