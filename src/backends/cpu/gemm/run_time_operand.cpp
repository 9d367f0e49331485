#include "backends/cpu/gemm/run_time_operand.hpp"

#include <cmath>

#include "backends/cpu/gemm/kernels/rounded.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"

namespace planish::cpu {

RunTimeOperand::RunTimeOperand(const BindRequest& request, Precision precision, int64_t rows, int64_t depth,
                               int64_t columns, size_t& own_bytes)
    : format_(&run_time_format(precision)),
      floats_(own_bytes, depth * round_up(columns, kPanel)),
      is_narrowed_(own_bytes, 1) {
  if (format_->pack_panel == nullptr || depth > kMaxRoundedDepth) return;
  PackedWeights weights{.format = std::string(format_->name), .channels = depth, .columns = columns};
  weights.values.id = weights.values.index = 0;
  kernel_ = bind_micro_kernel({request, weights, rows, depth}, rows, own_bytes);
  words_ = ScratchArray<int32_t>(own_bytes, ceil_div(columns, kPanel) * format_->panel_words(depth));
}

void RunTimeOperand::pack(const float* b, int64_t depth, int64_t columns, int64_t row_stride,
                          int64_t column_stride, std::byte* scratch) const {
  float* const floats = floats_.in(scratch);
  gemm_kernels().pack(b, depth, columns, row_stride, column_stride, floats);
  const int64_t panels = ceil_div(columns, kPanel);
  bool& is_narrowed = *is_narrowed_.in(scratch);
  is_narrowed =
      kernel_ != nullptr && depth > 0 &&
      (format_->rounded_bits == 0 || std::isfinite(row_kernels().sum(floats, panels * depth * kPanel)));
  for (int64_t panel = 0; is_narrowed && panel < panels; ++panel)
    format_->pack_panel(floats + panel * depth * kPanel, depth,
                        words_.in(scratch) + panel * format_->panel_words(depth));
}

void RunTimeOperand::multiply(const Gemm& gemm, std::byte* scratch) const {
  GemmBlock block{gemm};
  if (!*is_narrowed_.in(scratch)) {
    block.gemm.b = floats_.in(scratch);
    return gemm_kernels().multiply(block.gemm);
  }
  // A micro-kernel finds its weights among the inputs of a frame.
  const void* const words = words_.in(scratch);
  kernel_->multiply({&words, nullptr, nullptr, nullptr}, block, scratch);
}

}  // namespace planish::cpu
