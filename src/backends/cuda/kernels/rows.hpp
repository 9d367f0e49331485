// Reductions, softmax and group norms. A team of threads shares each line.
#pragma once

#include "backends/cuda/kernels/teams.hpp"

namespace planish::cuda {

template <class Team>
class Line {
 public:
  PLANISH_DEVICE Line(const Rows& rows, const Operands& operands, uint32_t index, const Team& team)
      : rows_(rows),
        operands_(operands),
        team_(team),
        index_(index),
        start_(index / rows.lines.inner * rows.lines.length * rows.lines.inner + index % rows.lines.inner) {}

  PLANISH_DEVICE void compute() const {
    using Kind = Rows::Kind;
    if (rows_.kind == Kind::softmax) return softmax();
    if (rows_.kind == Kind::log_softmax) return log_softmax();
    if (rows_.kind == Kind::group_norm) return normalise();
    const float summary = rows_.kind == Kind::max    ? peak(1)
                          : rows_.kind == Kind::min  ? -peak(-1)
                          : rows_.kind == Kind::mean ? mean()
                                                     : sum([](float x) { return x; });
    if (team_.rank == 0) store(rows_.dtype, operands_.output, index_, summary);
  }

 private:
  PLANISH_DEVICE int32_t offset(uint32_t i) const {
    return static_cast<int32_t>(start_ + i * rows_.lines.inner);
  }
  PLANISH_DEVICE float at(uint32_t i) const { return load(rows_.dtype, operands_.inputs[0], offset(i)); }

  template <class Term, class Join>
  PLANISH_DEVICE float fold(float result, Term term, Join join) const {
    for (uint32_t i = team_.rank; i < rows_.lines.length; i += team_.size) result = join(result, term(at(i)));
    return team_.combine(result, join);
  }

  template <class Term>
  PLANISH_DEVICE float sum(Term term) const {
    return fold(0, term, Sum());
  }

  PLANISH_DEVICE float mean() const {
    return sum([](float x) { return x; }) / static_cast<float>(rows_.lines.length);
  }

  PLANISH_DEVICE float peak(float sign) const {
    return fold(-INFINITY, [=](float x) { return sign * x; }, Largest());
  }

  template <class Formula>
  PLANISH_DEVICE void write(Formula formula) const {
    for (uint32_t i = team_.rank; i < rows_.lines.length; i += team_.size) {
      store(rows_.dtype, operands_.output, offset(i), formula(i));
    }
  }

  PLANISH_DEVICE void softmax() const {
    const float shift = peak(1);
    const float total = sum([=](float x) { return expf(x - shift); });
    write([&](uint32_t i) { return expf(at(i) - shift) / total; });
  }

  /// The peak's own 1 is kept out of the sum, where it would swamp the small terms that decide its result.
  PLANISH_DEVICE void log_softmax() const {
    const float shift = peak(1);
    const float peaks = sum([=](float x) { return x - shift == 0 ? 1.0F : 0.0F; });
    const float others = sum([=](float x) { return x - shift == 0 ? 0.0F : expf(x - shift); });
    const float logarithm = log1pf(others + (peaks - 1));
    write([&](uint32_t i) { return at(i) - shift - logarithm; });
  }

  PLANISH_DEVICE void normalise() const {
    const uint32_t length = rows_.lines.length;
    const float centre = mean();
    const auto mean_of = [&](auto term) { return sum(term) / static_cast<float>(length); };
    const float factor = inverse_deviation(mean_of, centre, rows_.epsilon);
    const uint32_t first = index_ % rows_.groups * length;
    write([&](uint32_t i) {
      const uint32_t parameter = (first + i) / rows_.repeats;
      return (at(i) - centre) * factor * load(rows_.dtype, operands_.inputs[1], parameter) +
             load(rows_.dtype, operands_.inputs[2], parameter);
    });
  }

  const Rows& rows_;
  const Operands& operands_;
  const Team& team_;
  uint32_t index_;
  uint32_t start_;
};

PLANISH_ANYWHERE uint32_t item_count(const Rows& rows) {
  return rows.lines.outer * rows.lines.inner;
}

PLANISH_DEVICE void compute(const Rows& rows, const Operands& operands, uint32_t item) {
  const Solo team;
  Line<Solo>(rows, operands, item, team).compute();
}

}  // namespace planish::cuda
