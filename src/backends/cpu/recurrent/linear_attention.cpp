// LinearAttention, a token at a time. Each head of each sequence is a task.
#include <cmath>

#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "backends/cpu/recurrent/kernels/memory.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "ops/transformer/linear_attention.hpp"

namespace planish::cpu {
namespace {

namespace in = linear_attention;

struct LinearAttention {
  explicit LinearAttention(const BindRequest& request)
      : heads(request.node.attrs),
        batch(request.input_shape(in::kQuery)[0]),
        length(request.input_shape(in::kQuery)[1]),
        has_past(request.has_input(in::kPastState)),
        has_history(request.node.output(2) != kNoValue) {
    for (const size_t i : {in::kQuery, in::kKey, in::kValue, in::kDecay, in::kBeta})
      widths[i] = request.has_input(i) ? request.input_shape(i)[2] : 0;
    rows = widths[in::kKey] / heads.key;
    columns = widths[in::kValue] / heads.value;
    const float given = request.node.attrs.get_float("scale", 0);
    scale = given != 0 ? given : 1 / std::sqrt(static_cast<float>(rows));
    size_t bytes = 0;
    states = ScratchArray<float>(bytes, rows * columns);
    decays = ScratchArray<float>(bytes, rows);
    parallel_for = ParallelFor(request,
                               threads_for(static_cast<double>(batch * heads.value * length) *
                                               static_cast<double>(rows * columns) / 4,
                                           request.threads),
                               bytes);
  }

  void run_head(const Frame& frame, int64_t index, float* state, float* factors) const {
    const int64_t head = index % heads.value, readers = heads.output() / heads.value, size = rows * columns;
    has_past ? std::copy_n(frame.input(in::kPastState) + index * size, size, state)
             : std::fill_n(state, size, 0.0F);
    map_kernels().fill(1, factors, rows);
    for (int64_t token = index / heads.value * length, end = token + length; token < end; ++token) {
      count_work(size);
      const auto at = [&](size_t input, int64_t offset) {
        return frame.input(input) + token * widths[input] + offset;
      };
      if (widths[in::kDecay] == heads.value) {
        map_kernels().fill(std::exp(*at(in::kDecay, head)), factors, rows);
      } else if (widths[in::kDecay] > 0) {
        const float* const logarithms = at(in::kDecay, head * rows);
        exp({}, logarithms, logarithms, logarithms, factors, rows);
      }
      memory_kernels().update(
          {rows, columns, state, factors, at(in::kKey, head / (heads.value / heads.key) * rows),
           at(in::kValue, head * columns),
           widths[in::kBeta] > 0 ? at(in::kBeta, widths[in::kBeta] == 1 ? 0 : head) : nullptr});
      for (int64_t reader = head * readers; frame.outputs[0] != nullptr && reader < (head + 1) * readers;
           ++reader) {
        float* const out = frame.output() + (token * heads.output() + reader) * columns;
        gemm_kernels().sum_rows(at(in::kQuery, reader / (heads.output() / heads.query) * rows), state,
                                columns, rows, columns, out);
        row_kernels().scale(out, scale, out, columns);
      }
      if (has_history) std::copy_n(state, size, frame.output(2) + (token * heads.value + head) * size);
    }
    if (frame.outputs[1] != nullptr) std::copy_n(state, size, frame.output(1) + index * size);
  }

  void run(const Frame& frame) const {
    parallel_for.run(frame, batch * heads.value, [&](int64_t index, std::byte* scratch) {
      const FlushDenormals flush;
      run_head(frame, index, states.in(scratch), decays.in(scratch));
    });
  }

  in::HeadCounts heads;
  int64_t batch, length, rows, columns;
  bool has_past, has_history;
  /// The last size of each input that has one row for each token; 0 if it is left out.
  std::array<int64_t, in::kBeta + 1> widths{};
  float scale;
  MapKernel exp = map_kernels().find("Exp"_fn);
  ScratchArray<float> states, decays;
  ParallelFor parallel_for;
};

Call bind_linear_attention(const BindRequest& request) {
  return is_all_float(request) ? call_of(LinearAttention(request), "linear attention") : Call();
}

}  // namespace

StepKinds linear_attention_steps() {
  return {{"LinearAttention", bind_linear_attention}};
}

}  // namespace planish::cpu
