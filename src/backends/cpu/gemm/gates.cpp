#include "backends/cpu/gemm/gates.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"

namespace planish::cpu {

Gates::Gates(const GemmProblem& problem, const GemmBlocks& blocks, size_t& own_bytes)
    : gates_(problem.layer->gates),
      weights_(problem.weights.values),
      image_rows_(problem.rows / problem.request.input_shape(problem.layer->data).front()) {
  // Each block scales the weights anew, so they must be several times smaller than an image.
  constexpr int64_t kMinRowsPerColumn = 8;
  const bool skips_zeros = problem.layer->skips_zeros && gemm_kernels().can_skip_zeros;
  scales_weights_ = image_rows_ >= kMinRowsPerColumn * problem.weights.columns &&
                    problem.weights.format == kFp32Format.name && !skips_zeros;
  const int64_t count = scales_weights_ ? round_up(blocks.columns.longest(), kPanel) : blocks.rows.longest();
  scaled_ = ScratchArray<float>(own_bytes, count * problem.depth);
}

template <class Visit>
void Gates::for_each_image(const Frame& frame, const GemmBlock& block, Visit visit) const {
  for (int64_t first = 0; first < block.gemm.m;) {
    const int64_t image = (block.row + first) / image_rows_;
    const int64_t end = std::min(block.gemm.m, (image + 1) * image_rows_ - block.row);
    visit(Range{first, end - first}, frame.input(gates_, image * block.gemm.depth));
    first = end;
  }
}

const float* Gates::scaled_rows(const Frame& frame, const GemmBlock& block, std::byte* scratch) const {
  const int64_t depth = block.gemm.depth;
  for_each_image(frame, block, [&](Range rows, const float* gates) {
    row_kernels().scale_columns(block.gemm.a + rows.first * depth, gates,
                                scaled_.in(scratch) + rows.first * depth, rows.count, depth);
  });
  return scaled_.in(scratch);
}

void Gates::multiply(const Frame& frame, const GemmBlock& block, const Epilogue& epilogue,
                     std::byte* scratch) const {
  const int64_t depth = block.gemm.depth;
  for_each_image(frame, block, [&](Range rows, const float* gates) {
    for (int64_t i = 0; i < block.gemm.n; i += kPanel)
      row_kernels().scale_panel(frame.input(weights_, (block.column + i) * depth), gates,
                                scaled_.in(scratch) + i * depth, depth);
    Gemm part = block.gemm.rows(rows.first, rows.count);
    part.b = scaled_.in(scratch);
    epilogue.multiply(part);
  });
}

}  // namespace planish::cpu
