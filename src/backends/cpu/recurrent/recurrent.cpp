// The part of an RNN, GRU or LSTM that must go step by step.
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
  if (params.peepholes) {
    const Dims& given = ctx.shape(params.peepholes, 2);
    require(may_match(given, {state[0], state[2] * 3}), "P must have the shape [{},{}], but has {}", state[0],
            state[2] * 3, given);
  }
  for (const InputRef initial : {params.initial_hidden, params.initial_cell}) {
    for (size_t axis = 0; initial && axis < state.size(); ++axis) {
      require(!differ(ctx.shape(initial, 3)[axis], state[axis]),
              "an initial state must have the shape {}, but has {}", state, ctx.shape(initial));
    }
  }
}

struct RecurrenceStep {
  RecurrenceStep(const BindRequest& request, RecurrenceParams given)
      : params(std::move(given)),
        steps(request.input_shape(params.projected)[0]),
        batch(request.input_shape(params.projected)[1]),
        hidden(params.weights.channels),
        directions(params.directions),
        width(params.weights.columns),
        projected_width(request.input_shape(params.projected)[2] / directions),
        candidate(params.resets_state ? width - hidden : 2 * hidden),
        output_count(request.outputs.size()) {
    const size_t threads = threads_for(machine::cycles_at(0.25, flops()), request.threads);
    sequences = Parts(batch, ceil_div(static_cast<int64_t>(threads), directions));
    size_t bytes = 0;
    gates = ScratchArray<float>(bytes, sequences.longest() * width);
    states = ScratchArray<float>(bytes, 2 * sequences.longest() * hidden);
    reset_states = ScratchArray<float>(bytes, params.resets_state ? sequences.longest() * hidden : 0);
    for (const Operation& activation : params.activations)
      activations.push_back(map_kernels().find(activation.function));
    kernel = bind_micro_kernel({request, params.weights, batch, hidden}, sequences.longest(), bytes);
    parallel_for = ParallelFor(request, threads, bytes);
  }

  double flops() const {
    return 2.0 * static_cast<double>(steps * batch) * static_cast<double>(directions * width * hidden);
  }

  void apply(MapKernel function, const float* a, const float* b, float* out, int64_t blocks = 1) const {
    function({}, a, b, b, out, blocks * hidden);
  }

  /// `which` is 0, 1 or 2, for the specification's f, g and h.
  void activate(int64_t direction, int64_t which, const float* x, float* out, int64_t blocks = 1) const {
    if (params.clip < kInfinity) {
      clip({"Clip"_fn, -params.clip, params.clip}, x, x, x, out, blocks * hidden);
      x = out;
    }
    activations[3 * direction + which](params.activations[3 * direction + which], x, x, x, out,
                                       blocks * hidden);
  }

  /// In these, `g` holds the state's part of the gates, and `x` the input's.
  void advance_lstm(int64_t direction, const float* peepholes, const float* x, float* g, float* h,
                    float* c) const {
    float *const forget = g + 2 * hidden, *const update = g + 3 * hidden;
    const auto peep = [&](int64_t gate) {
      if (peepholes == nullptr) return;
      apply(mul, peepholes + gate * hidden, c, h);
      apply(add, g + gate * hidden, h, g + gate * hidden);
      activate(direction, 0, g + gate * hidden, g + gate * hidden);
    };
    apply(add, g, x, g, 4);
    if (peepholes == nullptr) activate(direction, 0, g, g, 3);
    peep(0);
    peep(2);
    if (params.input_forget) affine({"Affine"_fn, -1, 1}, g, g, g, forget, hidden);
    activate(direction, 1, update, update);
    apply(mul, g, update, update);
    apply(mul, forget, c, c);
    apply(add, c, update, c);
    peep(1);
    activate(direction, 2, c, h);
    apply(mul, g + hidden, h, h);
  }

  void open_gru_gates(int64_t direction, const float* x, float* g) const {
    apply(add, g, x, g, 2);
    activate(direction, 0, g, g, 2);
  }

  void advance_gru(int64_t direction, const float* x, float* g, float* h) const {
    float* const update = g + candidate;
    if (!params.resets_state) {
      open_gru_gates(direction, x, g);
      apply(mul, g + hidden, update, update);
    }
    apply(add, x + 2 * hidden, update, update);
    activate(direction, 1, update, update);
    apply(sub, h, update, h);
    apply(mul, g, h, h);
    apply(add, update, h, h);
  }

  void advance(const Frame& frame, int64_t direction, const float* x, float* g, float* h, float* c) const {
    if (params.cell == Recurrence::Cell::gru) return advance_gru(direction, x, g, h);
    if (params.cell == Recurrence::Cell::lstm)
      return advance_lstm(direction, frame.input(params.peepholes, direction * 3 * hidden), x, g, h, c);
    apply(add, g, x, g);
    activate(direction, 0, g, h);
  }

  /// Some of the gates of `count` sequences.
  void multiply(const Frame& frame, int64_t direction, const float* state, int64_t count, Range columns,
                std::byte* scratch) const {
    GemmBlock block{.gemm = {.m = count,
                             .n = columns.count,
                             .depth = hidden,
                             .a = state,
                             .a_stride = hidden,
                             .bias = frame.input(params.bias, direction * width),
                             .c = gates.in(scratch) + columns.first,
                             .c_stride = width},
                    .column = direction * round_up(width, kPanel) + columns.first};
    kernel->multiply(frame, block, scratch);
  }

  void run_direction(const Frame& frame, int64_t direction, Range rows, const int64_t* lengths,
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
      const auto projected = [&](int64_t row) {
        return frame.input(0) +
               ((step * batch + rows.first + row) * directions + direction) * projected_width;
      };
      multiply(frame, direction, state[0], rows.count, {0, params.resets_state ? candidate : width}, scratch);
      if (params.resets_state) {
        for (int64_t row = 0; row < rows.count; ++row) {
          float* const g = gates.in(scratch) + row * width;
          open_gru_gates(direction, projected(row), g);
          apply(mul, g + hidden, state[0] + row * hidden, reset_states.in(scratch) + row * hidden);
        }
        multiply(frame, direction, reset_states.in(scratch), rows.count, {candidate, hidden}, scratch);
      }
      for (int64_t row = 0; row < rows.count; ++row) {
        const bool is_running = lengths == nullptr || step < lengths[rows.first + row];
        float* const h = state[0] + row * hidden;
        if (is_running) {
          advance(frame, direction, projected(row), gates.in(scratch) + row * width, h,
                  state[1] + row * hidden);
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
    const auto* const lengths = frame.input<int64_t>(params.lengths);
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
  int64_t steps, batch, hidden, directions, width, projected_width;
  /// Where a GRU's candidate is among the gates.
  int64_t candidate;
  size_t output_count;
  MapKernel add = map_kernels().find("Add"_fn), sub = map_kernels().find("Sub"_fn),
            mul = map_kernels().find("Mul"_fn);
  MapKernel clip = map_kernels().find("Clip"_fn), affine = map_kernels().find("Affine"_fn);
  std::vector<MapKernel> activations;
  Parts sequences;
  ScratchArray<float> gates, states, reset_states;
  std::shared_ptr<const BoundKernel> kernel;
  ParallelFor parallel_for;
};

Call bind_recurrence(const BindRequest& request) {
  const RecurrenceStep recurrence(request, ops::kRecurrence.params(request.node));
  return call_of(recurrence, recurrence.kernel->describe("recurrence"), recurrence.flops());
}

}  // namespace

StepKinds recurrent_steps() {
  return {{ops::kRecurrence, bind_recurrence, infer_recurrence, 3}};
}

}  // namespace planish::cpu
