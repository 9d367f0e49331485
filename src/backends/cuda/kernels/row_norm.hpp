// Layer and RMS normalisation, with the residual that is added first. A block of threads takes each row.
#pragma once

#include "backends/cuda/kernels/teams.hpp"

namespace planish::cuda {

/// A thread keeps its first `kCount` elements in registers, so a row of up to that many for each thread is
/// read only once.
template <int kCount>
PLANISH_DEVICE void normalise_row(const RowNorm& norm, const Operands& operands) {
  using Values = Pack<float, kCount>;
  const BlockTeam team;
  const uint32_t start = blockIdx.x * norm.length, first = team.rank * kCount;
  const auto input = [&](int index, uint32_t offset) {
    return load_lanes<float, kCount>(norm.input_types[index], operands.inputs[index], offset);
  };
  const auto add_input = [&](Values& values, int index, uint32_t offset) {
    if (operands.inputs[index] == nullptr) return;
    const Values addend = input(index, offset);
    for (int i = 0; i < kCount; ++i) values.lanes[i] += addend.lanes[i];
  };
  const auto read = [&](uint32_t column) {
    Values values = input(RowNorm::kX, start + column);
    add_input(values, RowNorm::kResidual, start + column);
    return values;
  };
  const Values kept = first < norm.length ? read(first) : Values{};
  const auto for_each_part = [&](auto visit) {
    for (uint32_t column = first; column < norm.length; column += team.size * kCount)
      visit(column, column == first ? kept : read(column));
  };
  const auto mean_of = [&](auto term) {
    float sum = 0;
    for_each_part([&](uint32_t, const Values& values) {
      for (const float x : values.lanes) sum += term(x);
    });
    return team.combine(sum, Sum()) / static_cast<float>(norm.length);
  };

  const float centre = norm.subtracts_mean ? mean_of([](float x) { return x; }) : 0;
  const float factor = inverse_deviation(mean_of, centre, norm.epsilon);
  for_each_part([&](uint32_t column, const Values& values) {
    if (operands.second_output != nullptr)
      store_lanes(norm.sum_type, operands.second_output, start + column, values);
    Values result = input(RowNorm::kScale, column);
    for (int i = 0; i < kCount; ++i) result.lanes[i] *= (values.lanes[i] - centre) * factor;
    add_input(result, RowNorm::kBias, column);
    store_lanes(norm.output_type, operands.output, start + column, result);
  });
}

}  // namespace planish::cuda
