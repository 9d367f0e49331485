#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <span>

namespace planish::agents {

/// How long a model takes. Small batches cost more for each row, so each power of two is learned by itself.
class Timings {
 public:
  void learn(size_t rows, double seconds) {
    const auto own = static_cast<size_t>(std::bit_width(rows));
    Band& band = bands_[own];
    const double per_row = seconds / static_cast<double>(rows);
    band.per_row = band.rows == 0 ? per_row : std::lerp(band.per_row, per_row, kWeightOfLatest);
    band.rows = rows;
    // Lower the estimates of larger sizes too. One that was once timed during an interruption might otherwise
    // never seem to fit the budget, and so never be timed again.
    for (Band& larger : std::span(bands_).subspan(own + 1)) {
      if (larger.per_row > per_row) larger.per_row = std::lerp(larger.per_row, per_row, kWeightOfSmaller);
    }
  }

  /// For a size that it has not met, this errs on the long side. It is infinite before the first run.
  double predict(size_t rows) const {
    const auto own = static_cast<size_t>(std::bit_width(rows));
    for (size_t i = own; i > 0; --i) {
      if (bands_[i].rows > 0) return bands_[i].per_row * static_cast<double>(rows);
    }
    for (size_t i = own; i < bands_.size(); ++i) {
      if (bands_[i].rows > 0) return bands_[i].per_row * static_cast<double>(bands_[i].rows);
    }
    return INFINITY;
  }

 private:
  // Follows a change of load within a few frames, without believing one interrupted run.
  static constexpr double kWeightOfLatest = 0.25;
  static constexpr double kWeightOfSmaller = 0.02;

  struct Band {
    double per_row = 0;
    size_t rows = 0;
  };

  std::array<Band, 65> bands_{};
};

}  // namespace planish::agents
