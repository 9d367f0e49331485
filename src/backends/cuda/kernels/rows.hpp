// Reductions, softmax and norms. A team of threads shares each line: it has a `rank` for each member, a
// `size`, and a `combine` that gives them all the result over all their values.
#pragma once

#include "backends/cuda/kernels/elements.hpp"

namespace planish::cuda {

struct Solo {
  static constexpr uint32_t size = 1;
  uint32_t rank = 0;

  template <class Join>
  PLANISH_ANYWHERE float combine(float value, Join /*join*/) const {
    return value;
  }
};

template <class Team>
class Line {
 public:
  PLANISH_ANYWHERE Line(const Rows& rows, const Operands& operands, uint32_t index, const Team& team)
      : rows_(rows),
        operands_(operands),
        team_(team),
        index_(index),
        start_(index / rows.lines.inner * rows.lines.length * rows.lines.inner + index % rows.lines.inner) {}

  PLANISH_ANYWHERE void compute() const {
    using Kind = Rows::Kind;
    if (rows_.kind == Kind::softmax) return softmax();
    if (rows_.kind == Kind::log_softmax) return log_softmax();
    if (rows_.kind == Kind::layer_norm || rows_.kind == Kind::rms_norm) return normalise();
    const float summary = rows_.kind == Kind::max    ? peak(1)
                          : rows_.kind == Kind::min  ? -peak(-1)
                          : rows_.kind == Kind::mean ? mean()
                                                     : sum([](float x) { return x; });
    if (team_.rank == 0) store(rows_.dtype, operands_.output, index_, summary);
  }

 private:
  PLANISH_ANYWHERE int32_t offset(uint32_t i) const {
    return static_cast<int32_t>(start_ + i * rows_.lines.inner);
  }
  PLANISH_ANYWHERE float at(uint32_t i) const { return load(rows_.dtype, operands_.inputs[0], offset(i)); }

  template <class Term, class Join>
  PLANISH_ANYWHERE float fold(float result, Term term, Join join) const {
    for (uint32_t i = team_.rank; i < rows_.lines.length; i += Team::size) result = join(result, term(at(i)));
    return team_.combine(result, join);
  }

  template <class Term>
  PLANISH_ANYWHERE float sum(Term term) const {
    return fold(0, term, [](float a, float b) { return a + b; });
  }

  PLANISH_ANYWHERE float mean() const {
    return sum([](float x) { return x; }) / static_cast<float>(rows_.lines.length);
  }

  PLANISH_ANYWHERE float peak(float sign) const {
    return fold(-INFINITY, [=](float x) { return sign * x; }, [](float a, float b) { return larger(a, b); });
  }

  template <class Formula>
  PLANISH_ANYWHERE void write(Formula formula) const {
    for (uint32_t i = team_.rank; i < rows_.lines.length; i += Team::size) {
      store(rows_.dtype, operands_.output, offset(i), formula(i));
    }
  }

  PLANISH_ANYWHERE void softmax() const {
    const float shift = peak(1);
    const float total = sum([=](float x) { return expf(x - shift); });
    write([&](uint32_t i) { return expf(at(i) - shift) / total; });
  }

  /// The peak's own 1 is kept out of the sum, where it would swamp the small terms that decide its result.
  PLANISH_ANYWHERE void log_softmax() const {
    const float shift = peak(1);
    const float peaks = sum([=](float x) { return x - shift == 0 ? 1.0F : 0.0F; });
    const float others = sum([=](float x) { return x - shift == 0 ? 0.0F : expf(x - shift); });
    const float logarithm = log1pf(others + (peaks - 1));
    write([&](uint32_t i) { return at(i) - shift - logarithm; });
  }

  PLANISH_ANYWHERE void normalise() const {
    const uint32_t length = rows_.lines.length;
    const float centre = rows_.kind == Rows::Kind::layer_norm ? mean() : 0;
    const float squares = sum([=](float x) { return (x - centre) * (x - centre); });
    const float factor = 1 / sqrtf(squares / static_cast<float>(length) + rows_.epsilon);
    const uint32_t first = index_ % rows_.groups * length;
    write([&](uint32_t i) {
      const uint32_t parameter = rows_.repeats == 1 ? first + i : (first + i) / rows_.repeats;
      float y = (at(i) - centre) * factor * load(rows_.dtype, operands_.inputs[1], parameter);
      if (operands_.inputs[2] != nullptr) y += load(rows_.dtype, operands_.inputs[2], parameter);
      return y;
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

PLANISH_ANYWHERE void compute(const Rows& rows, const Operands& operands, uint32_t item) {
  const Solo team;
  Line<Solo>(rows, operands, item, team).compute();
}

}  // namespace planish::cuda
