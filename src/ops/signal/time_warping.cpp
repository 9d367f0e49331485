// Dynamic time warping, with which Whisper aligns its tokens to the audio.
#include <limits>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"

namespace planish {
namespace {

void infer_time_warping(InferContext& ctx) {
  ctx.require_float(0);
  ctx.set_dtype(0, DType::int32);
  ctx.set_shape(0, {2, Dim()});
  const Dims& shape = ctx.shape(0);
  require(shape.size() == 2 || (shape.size() == 3 && !differ(shape[0], 1)),
          "the costs must have the shape [M,N] or [1,M,N], not {}", shape);
}

/// The cell that the cheapest path comes from.
enum class WarpStep : uint8_t { diagonal, above, left };

void run_time_warping(KernelContext& ctx) {
  const Tensor costs = converted(ctx.input(0), DType::float32);
  const int64_t rows = costs.dim(-2), columns = costs.dim(-1);
  if (costs.size() == 0) return void(ctx.allocate(0, {2, 0}));
  std::vector<WarpStep> steps(static_cast<size_t>(costs.size()));
  // The cheapest totals of the last row and this one, after a column that lies outside the matrix.
  constexpr float kUnreachable = std::numeric_limits<float>::infinity();
  std::vector<float> previous(static_cast<size_t>(columns + 1), kUnreachable), current = previous;
  previous[0] = 0;
  for (int64_t row = 0; row < rows; ++row) {
    count_work(columns);
    current[0] = kUnreachable;
    for (int64_t column = 0; column < columns; ++column) {
      const std::array<float, 3> totals{previous[column], previous[column + 1], current[column]};
      // Any tie goes to the left, as in Whisper's own code.
      const WarpStep step = totals[0] < totals[1] && totals[0] < totals[2]   ? WarpStep::diagonal
                            : totals[1] < totals[0] && totals[1] < totals[2] ? WarpStep::above
                                                                             : WarpStep::left;
      steps[row * columns + column] = step;
      current[column + 1] = totals[static_cast<size_t>(step)] + costs.data<float>()[row * columns + column];
    }
    previous.swap(current);
  }
  Ints path_rows, path_columns;
  for (int64_t row = rows - 1, column = columns - 1; row >= 0 && column >= 0;) {
    path_rows.push_back(row);
    path_columns.push_back(column);
    const WarpStep step = steps[row * columns + column];
    if (step != WarpStep::left) --row;
    if (step != WarpStep::above) --column;
  }
  Ints path(path_rows.rbegin(), path_rows.rend());
  path.insert(path.end(), path_columns.rbegin(), path_columns.rend());
  ctx.set_output(0, tensor_of(path, {2, std::ssize(path_rows)}));
}

}  // namespace

OpList time_warping_operators() {
  return {{.domain = kMicrosoftDomain,
           .name = "DynamicTimeWarping",
           .infer = infer_time_warping,
           .run = run_time_warping}};
}

}  // namespace planish
