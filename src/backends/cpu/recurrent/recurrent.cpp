// The part of an LSTM or GRU that must go step by step.
#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"
#include "backends/cpu/steps.hpp"

namespace planish::cpu {
namespace {

void infer_recurrence(InferContext& ctx) {
  const RecurrenceParams params = ops::kRecurrence.params(ctx.node());
  const Dims& x = ctx.shape(params.projected, 3);
  const Dims state{params.directions, x[1], params.weights.channels};
  ctx.set_shape(0, {x[0], state[0], state[1], state[2]});
  ctx.set_shape(1, state);
  ctx.set_shape(2, state);
  if (params.lengths)
    unify(ctx.shape(params.lengths, 1)[0], x[1], "the number of lengths and the batch size");
  for (const InputRef initial : {params.initial_hidden, params.initial_cell}) {
    for (size_t axis = 0; initial && axis < state.size(); ++axis) {
      require(!differ(ctx.shape(initial, 3)[axis], state[axis]),
              "an initial state must have the shape {}, but has {}", state, ctx.shape(initial));
    }
  }
}

struct Recurrence {
  Recurrence(const BindRequest& request, RecurrenceParams given)
      : params(std::move(given)),
        steps(request.input_shape(params.projected)[0]),
        batch(request.input_shape(params.projected)[1]),
        hidden(params.weights.channels),
        directions(params.directions),
        width(params.weights.columns),
        output_count(request.outputs.size()) {
    const size_t threads = threads_for(machine::cycles_at(0.25, flops()), request.threads);
    sequences = Parts(batch, ceil_div(static_cast<int64_t>(threads), directions));
    size_t bytes = 0;
    gates = ScratchArray<float>(bytes, sequences.longest() * width);
    states = ScratchArray<float>(bytes, 2 * sequences.longest() * hidden);
    kernel = bind_micro_kernel({request, params.weights, batch, hidden}, sequences.longest(), bytes);
    parallel_for = ParallelFor(request, threads, bytes);
  }

  double flops() const {
    return 2.0 * static_cast<double>(steps * batch) * static_cast<double>(directions * width * hidden);
  }

  void apply(MapKernel function, const float* a, const float* b, float* out, int64_t blocks = 1) const {
    function({}, a, b, b, out, blocks * hidden);
  }

  /// `g` holds the state's part of the gates, and `x` the input's.
  void advance(const float* x, float* g, float* h, float* c) const {
    if (width == 4 * hidden) {
      float* const candidate = g + 3 * hidden;
      apply(add, g, x, g, 4);
      apply(sigmoid, g, g, g, 3);
      apply(tanh, candidate, candidate, candidate);
      apply(mul, g, candidate, candidate);
      apply(mul, g + 2 * hidden, c, c);
      apply(add, c, candidate, c);
      apply(tanh, c, c, h);
      apply(mul, g + hidden, h, h);
      return;
    }
    float* const candidate = g + 2 * hidden;
    apply(add, g, x, g, 2);
    apply(sigmoid, g, g, g, 2);
    apply(mul, g + hidden, candidate, candidate);
    apply(add, x + 2 * hidden, candidate, candidate);
    apply(tanh, candidate, candidate, candidate);
    apply(sub, h, candidate, h);
    apply(mul, g, h, h);
    apply(add, candidate, h, h);
  }

  void run_direction(const Frame& frame, int64_t direction, Range rows, const int32_t* lengths,
                     std::byte* scratch) const {
    const int64_t first_state = (direction * batch + rows.first) * hidden;
    const std::array state{states.in(scratch), states.in(scratch) + rows.count * hidden};
    for (size_t i = 0; i < state.size(); ++i) {
      const float* const initial =
          frame.input(i == 0 ? params.initial_hidden : params.initial_cell, first_state);
      for (int64_t row = 0; row < rows.count; ++row) {
        const bool starts =
            initial != nullptr && (lengths != nullptr ? lengths[rows.first + row] : steps) > 0;
        starts ? std::copy_n(initial + row * hidden, hidden, state[i] + row * hidden)
               : std::fill_n(state[i] + row * hidden, hidden, 0.0F);
      }
    }
    for (int64_t done = 0; done < steps; ++done) {
      count_work(rows.count * width * hidden);
      const int64_t step = params.is_reversed || direction == 1 ? steps - 1 - done : done;
      GemmBlock block{.gemm = {.m = rows.count,
                               .n = width,
                               .depth = hidden,
                               .a = state[0],
                               .a_stride = hidden,
                               .bias = frame.input(params.bias, direction * width),
                               .c = gates.in(scratch),
                               .c_stride = width},
                      .column = direction * round_up(width, kPanel)};
      kernel->multiply(frame, block, scratch);
      for (int64_t row = 0; row < rows.count; ++row) {
        const bool is_running = lengths == nullptr || step < lengths[rows.first + row];
        float* const h = state[0] + row * hidden;
        if (is_running) {
          advance(frame.input(0) + ((step * batch + rows.first + row) * directions + direction) * width,
                  gates.in(scratch) + row * width, h, state[1] + row * hidden);
        }
        if (frame.outputs[0] == nullptr) continue;
        float* const y = frame.output() + step * directions * batch * hidden + first_state + row * hidden;
        is_running ? std::copy_n(h, hidden, y) : std::fill_n(y, hidden, 0.0F);
      }
    }
    for (size_t i = 1; i < output_count; ++i) {
      if (frame.outputs[i] != nullptr)
        std::copy_n(state.at(i - 1), rows.count * hidden, frame.output(i) + first_state);
    }
  }

  void run(const Frame& frame) const {
    const auto* const lengths = frame.input<int32_t>(params.lengths);
    for (int64_t row = 0; lengths != nullptr && row < batch; ++row) {
      require(lengths[row] >= 0 && lengths[row] <= steps, "a sequence length of {} is outside [0, {}]",
              lengths[row], steps);
    }
    parallel_for.run(frame, directions * sequences.count(), [&](int64_t task, std::byte* scratch) {
      const FlushDenormals flush;
      run_direction(frame, task % directions, sequences[task / directions], lengths, scratch);
    });
  }

  RecurrenceParams params;
  int64_t steps, batch, hidden, directions, width;
  size_t output_count;
  MapKernel add = map_kernels().find("Add"_fn), sub = map_kernels().find("Sub"_fn),
            mul = map_kernels().find("Mul"_fn);
  MapKernel sigmoid = map_kernels().find("Sigmoid"_fn), tanh = map_kernels().find("Tanh"_fn);
  Parts sequences;
  ScratchArray<float> gates, states;
  std::shared_ptr<const BoundKernel> kernel;
  ParallelFor parallel_for;
};

Call bind_recurrence(const BindRequest& request) {
  const Recurrence recurrence(request, ops::kRecurrence.params(request.node));
  return call_of(recurrence, recurrence.kernel->describe("recurrence"), recurrence.flops());
}

}  // namespace

StepKinds recurrent_steps() {
  return {{ops::kRecurrence, bind_recurrence, infer_recurrence, 3}};
}

}  // namespace planish::cpu
