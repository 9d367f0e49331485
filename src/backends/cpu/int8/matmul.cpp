// MatMulInteger and QLinearMatMul of two tensors that arrive at run time, as in a quantised attention. Both
// sides are widened to int16 with their zero points subtracted, which leaves nothing to correct.
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/matrices.hpp"
#include "backends/cpu/steps.hpp"
#include "base/dtype.hpp"
#include "ops/quantised/linear.hpp"

namespace planish::cpu {
namespace {

struct IntegerMatMul {
  static constexpr int64_t kColumns = 4 * kPanel;
  static constexpr int64_t kMaxRows = 32 * kTileRows;
  static constexpr size_t kNone = SIZE_MAX;

  /// Where a tensor's parameters are among the inputs.
  struct Parameters {
    QuantParams read(const Frame& frame) const {
      return quant_params_of(dtype, scale != kNone ? *frame.input(scale) : 1,
                             zero_point != kNone ? frame.inputs[zero_point] : nullptr);
    }

    DType dtype;
    size_t scale, zero_point;
  };

  explicit IntegerMatMul(const BindRequest& request)
      : is_scaled(request.node.is("QLinearMatMul")), b_input(is_scaled ? 3 : 1) {
    const auto present = [&](size_t input) { return request.has_input(input) ? input : kNone; };
    of_a = {request.inputs[0]->dtype, is_scaled ? 1 : kNone, present(2)};
    of_b = {request.inputs[b_input]->dtype, is_scaled ? 4 : kNone, present(is_scaled ? 5 : 3)};
    of_result = {request.outputs[0].dtype, present(6), present(7)};
    Shape batch = request.output_shape();
    batch.resize(batch.size() - 2);
    a = Matrices(request.input_shape(0), {}, batch);
    b = Matrices(request.input_shape(b_input), {}, batch);
    count = element_count(batch);
    depth = round_up(b.rows, 2);
    blocks = Parts(a.rows, ceil_div(a.rows, kMaxRows));
    size_t bytes = 0;
    a_words = ScratchArray<int16_t>(bytes, blocks.longest() * depth);
    b_words = ScratchArray<int16_t>(bytes, depth * kColumns);
    sums = ScratchArray<int32_t>(bytes, blocks.longest() * kColumns);
    parallel_for = ParallelFor(request, threads_for(machine::cycles_at(1, flops()), request.threads), bytes);
  }

  double flops() const {
    return 2.0 * static_cast<double>(count * a.rows) * static_cast<double>(b.rows * b.columns);
  }

  static int16_t centred(uint8_t code, QuantParams quant_params) {
    return static_cast<int16_t>((code ^ quant_params.flip) - quant_params.zero_point);
  }

  static void centre(const uint8_t* from, int64_t length, QuantParams quant_params, int16_t* to) {
    PLANISH_VECTORISE for (int64_t i = 0; i < length; ++i) to[i] = centred(from[i], quant_params);
  }

  /// Each two rows of a panel are interleaved. Zeros fill up the last of either.
  void pack(const uint8_t* matrix, int64_t columns, QuantParams quant_params, int16_t* words) const {
    for (int64_t k = 0; k < b.rows; k += 2, matrix += 2 * b.columns) {
      std::array<int16_t, kColumns> upper{}, lower{};
      centre(matrix, columns, quant_params, upper.data());
      centre(matrix + b.columns, k + 1 < b.rows ? columns : 0, quant_params, lower.data());
      for (int64_t first = 0; first < columns; first += kPanel) {
        int16_t* const to = words + first * depth + k * kPanel;
        PLANISH_VECTORISE for (int64_t i = 0; i < kPanel; ++i) {
          to[2 * i] = upper[first + i];
          to[2 * i + 1] = lower[first + i];
        }
      }
    }
  }

  void run(const Frame& frame) const {
    const QuantParams left = of_a.read(frame), right = of_b.read(frame), result = of_result.read(frame);
    static constexpr std::array<int32_t, kColumns> kNoOffsets{};
    static constexpr std::array<float, kColumns> kNoBias{};
    std::array<float, kColumns> scales;
    scales.fill(left.scale * right.scale / result.scale);
    parallel_for.run(frame, count * blocks.count(), [&](int64_t task, std::byte* scratch) {
      const int64_t index = task / blocks.count();
      const Range rows = blocks[task % blocks.count()];
      for (int64_t row = 0; row < rows.count; ++row) {
        centre(frame.input<uint8_t>(0) + a.offset(index) + (rows.first + row) * b.rows, b.rows, left,
               a_words.in(scratch) + row * depth);
      }
      for (int64_t first = 0; first < b.columns; first += kColumns) {
        const int64_t columns = std::min(kColumns, b.columns - first);
        pack(frame.input<uint8_t>(b_input) + b.offset(index) + first, columns, right, b_words.in(scratch));
        integer_gemm_kernels().multiply_int16({.m = rows.count,
                                               .n = round_up(columns, kPanel),
                                               .groups = depth / 2,
                                               .a = reinterpret_cast<const std::byte*>(a_words.in(scratch)),
                                               .a_stride = depth / 2 * kGroupBytes,
                                               .b = reinterpret_cast<const int32_t*>(b_words.in(scratch)),
                                               .panel_stride = depth / 2 * kPanel,
                                               .c = sums.in(scratch),
                                               .c_stride = kColumns});
        const int64_t position = (index * a.rows + rows.first) * b.columns + first;
        (is_scaled ? int8_kernels().to_int8 : int8_kernels().to_int32)(
            {.rows = rows.count,
             .columns = columns,
             .sums = sums.in(scratch),
             .sums_stride = kColumns,
             .offsets = kNoOffsets.data(),
             .scales = scales.data(),
             .bias = kNoBias.data(),
             .quant_params = result,
             .out = frame.output<std::byte>() + position * element_size(of_result.dtype),
             .out_stride = b.columns});
      }
    });
  }

  bool is_scaled;
  size_t b_input;
  Parameters of_a{}, of_b{}, of_result{};
  Matrices a, b;
  int64_t count, depth;
  Parts blocks;
  ScratchArray<int16_t> a_words, b_words;
  ScratchArray<int32_t> sums;
  ParallelFor parallel_for;
};

Call bind_integer_matmul(const BindRequest& request) {
  const bool is_scaled = request.node.is("QLinearMatMul");
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    if (!request.has_input(i)) continue;
    const DType dtype = request.inputs[i]->dtype;
    const Shape shape = request.input_shape(i);
    const bool is_matrix = i == 0 || i == (is_scaled ? 3 : 1);
    const bool is_scale = is_scaled && (i == 1 || i == 4 || i == 6);
    if (is_scale ? dtype != DType::float32 : !is_8_bit(dtype)) return {};
    if (is_matrix ? shape.size() < 2 || element_count(shape) == 0 : element_count(shape) != 1) return {};
  }
  if (is_scaled && request.input_shape(0).back() > kDeepestByteSum) return {};
  const IntegerMatMul product(request);
  return call_of(product, "pack+int8 gemm", product.flops());
}

}  // namespace

StepKinds int8_matmul_steps() {
  return {{"MatMulInteger", bind_integer_matmul}, {"QLinearMatMul", bind_integer_matmul}};
}

}  // namespace planish::cpu
