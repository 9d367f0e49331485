// Resize, a row at a time. A row is everything from the last resized axis on. The input rows that an output
// row needs are blended into one, which is then resized along that axis.
#include <cstring>

#include "backends/cpu/operators.hpp"
#include "backends/cpu/sampling/kernels/sampling.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "base/convert.hpp"
#include "ops/movement/resize.hpp"
#include "ops/support/spelling.hpp"

namespace planish::cpu {
namespace {

// These bound the tables, which are made before the output's size has been checked against the workspace
// limit.
constexpr int64_t kLongestAxis = 1 << 22;
constexpr int64_t kMaxBlendedRows = 1 << 16;

/// A `ResizeAxis` with offsets in elements, and weights of the type that is summed in.
template <class Weight>
struct AxisTable {
  AxisTable(const ResizeAxis& axis, int64_t its_stride)
      : output(axis.output_size),
        taps(axis.taps),
        stride(its_stride),
        offsets(axis.sources),
        weights(axis.weights.begin(), axis.weights.end()),
        is_outside(axis.outside.empty() ? 0 : output) {
    for (int64_t& offset : offsets) offset *= stride;
    for (const int64_t position : axis.outside) is_outside[position] = true;
  }

  int64_t output, taps, stride;
  Ints offsets;
  std::vector<Weight> weights;
  std::vector<bool> is_outside;
};

template <class Weight>
struct Resize {
  Resize(const BindRequest& request, const std::vector<ResizeAxis>& axes, size_t last)
      : across(axes[last], strides_of(request.input_shape(0))[last]),
        row_length(axes[last].input_size * across.stride),
        size(static_cast<int64_t>(element_size(request.outputs[0].dtype))),
        outside(axes[last].outside) {
    const Ints strides = strides_of(request.input_shape(0));
    for (size_t axis = last; axis-- > 0;) {
      if (axes[axis].taps > 0 || axes[axis].output_size > 1) down.emplace_back(axes[axis], strides[axis]);
      blended_rows *= std::max<int64_t>(axes[axis].taps, 1);
    }
    const Shape shape = request.output_shape();
    const int64_t rows = product(shape, 0, last);
    const double cycles = static_cast<double>(element_count(shape) * across.taps) +
                          static_cast<double>(rows * row_length) * static_cast<double>(blended_rows) / 4;
    const size_t threads = threads_for(cycles, request.threads);
    parts = Parts::for_threads(rows, threads, cycles);
    size_t bytes = 0;
    offsets = ScratchArray<int64_t>(bytes, blended_rows);
    weights = ScratchArray<Weight>(bytes, blended_rows);
    blended = ScratchArray<Weight>(bytes, row_length + kPanel);
    parallel_for = ParallelFor(request, threads, bytes);
    const float value = request.node.attrs.get_float("extrapolation_value", 0);
    extrapolation = value != 0 ? scalar_tensor(value, request.outputs[0].dtype)
                               : Tensor::zeros(request.outputs[0].dtype, {});
  }

  /// Lists the input rows of an output row, and returns how many they are: none if it is extrapolated.
  int64_t list_rows(int64_t row, int64_t* listed, Weight* shares) const {
    int64_t count = 1;
    listed[0] = 0;
    shares[0] = 1;
    for (const AxisTable<Weight>& axis : down) {
      const int64_t position = row % axis.output;
      row /= axis.output;
      if (!axis.is_outside.empty() && axis.is_outside[position]) return 0;
      for (int64_t i = 0; axis.taps == 0 && i < count; ++i) listed[i] += position * axis.stride;
      for (int64_t tap = axis.taps; tap-- > 0;) {
        for (int64_t i = 0; i < count; ++i) {
          listed[tap * count + i] = listed[i] + axis.offsets[position * axis.taps + tap];
          shares[tap * count + i] = shares[i] * axis.weights[position * axis.taps + tap];
        }
      }
      count *= std::max<int64_t>(axis.taps, 1);
    }
    return count;
  }

  void extrapolate(std::byte* out, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) std::memcpy(out + i * size, extrapolation.raw(), size);
  }

  Blend<Weight> along_row() const {
    return {across.offsets.data(), across.weights.data(), across.taps, across.output, across.stride};
  }

  void run(const Frame& frame) const {
    const int64_t output_length = across.output * across.stride;
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* scratch) {
      for (int64_t row = parts[part].first; row < parts[part].end(); ++row) {
        std::byte* const out = frame.output<std::byte>() + row * output_length * size;
        const int64_t count = list_rows(row, offsets.in(scratch), weights.in(scratch));
        if (count == 0) {
          extrapolate(out, output_length);
          continue;
        }
        resize_row(*this, frame.inputs[0], {offsets.in(scratch), weights.in(scratch), count, 1, row_length},
                   blended.in(scratch), out);
        for (const int64_t position : outside)
          extrapolate(out + position * across.stride * size, across.stride);
      }
    });
  }

  /// The axes before the last resized one, innermost first.
  std::vector<AxisTable<Weight>> down;
  AxisTable<Weight> across;
  int64_t row_length, size;
  int64_t blended_rows = 1;
  Ints outside;
  Tensor extrapolation;
  std::function<void(const Resize&, const void* input, const Blend<Weight>& rows, Weight* blended, void* out)>
      resize_row;
  Parts parts;
  ScratchArray<int64_t> offsets;
  ScratchArray<Weight> weights, blended;
  ParallelFor parallel_for;
};

/// For pixels of too few values to fill a vector, each value has its own entry.
struct ValueTable {
  explicit ValueTable(const AxisTable<float>& axis)
      : taps(axis.taps), count(axis.output * axis.stride), stride(round_up(count, kPanel)) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t i = 0; i < stride; ++i) {
        const int64_t value = std::min(i, count - 1), entry = value / axis.stride * taps + tap;
        const auto offset = static_cast<int32_t>(axis.offsets[entry] + value % axis.stride);
        is_local = is_local && (i == 0 || offset == offsets.back() || offset == offsets.back() + 1);
        offsets.push_back(offset);
        weights.push_back(axis.weights[entry]);
      }
    }
  }

  int64_t taps, count, stride;
  std::vector<int32_t> offsets;
  std::vector<float> weights;
  bool is_local = true;
};

Resize<float> of_floats(Resize<float> step) {
  if (step.across.stride >= kPanel / 2) {
    step.resize_row = [](const Resize<float>& resize, const void* input, const Blend<float>& rows,
                         float* blended, void* out) {
      const auto* const x = static_cast<const float*>(input);
      if (rows.taps > 1) sampling_kernels().blend(x, rows, blended);
      sampling_kernels().blend(rows.taps > 1 ? blended : x + rows.offsets[0], resize.along_row(),
                               static_cast<float*>(out));
    };
  } else {
    step.resize_row = [table = std::make_shared<ValueTable>(step.across)](
                          const Resize<float>& /*resize*/, const void* input, const Blend<float>& rows,
                          float* blended, void* out) {
      const SamplingKernels& kernels = sampling_kernels();
      kernels.blend(static_cast<const float*>(input), rows, blended);
      (table->is_local ? kernels.spread : kernels.gather)(
          blended, {table->offsets.data(), table->weights.data(), table->taps, table->count, table->stride},
          static_cast<float*>(out));
    };
  }
  return step;
}

/// With a constant `kBytes` in a pixel, the copy is one instruction. 0 stands for any size.
template <int64_t kBytes>
void pick_pixels(const Resize<double>& resize, const void* input, const Blend<double>& rows,
                 double* /*blended*/, void* result) {
  const int64_t size = resize.size, bytes = kBytes > 0 ? kBytes : resize.across.stride * size;
  const std::byte* const row = static_cast<const std::byte*>(input) + rows.offsets[0] * size;
  auto* out = static_cast<std::byte*>(result);
  for (const int64_t offset : resize.across.offsets)
    std::memcpy(std::exchange(out, out + bytes), row + offset * size, bytes);
}

Call bind_wide_resize(Resize<double> step, DType dtype) {
  const WideBlends kernels = sampling_kernels().wide(dtype);
  const int64_t bytes = step.across.stride * step.size;
  if (step.across.taps == 1 && step.blended_rows == 1) {
    step.resize_row = bytes == 1   ? pick_pixels<1>
                      : bytes == 3 ? pick_pixels<3>
                      : bytes == 4 ? pick_pixels<4>
                      : bytes == 8 ? pick_pixels<8>
                                   : pick_pixels<0>;
  } else if (kernels.widen != nullptr) {
    step.resize_row = [kernels](const Resize<double>& resize, const void* input, const Blend<double>& rows,
                                double* blended, void* out) {
      kernels.widen(input, rows, blended);
      kernels.narrow(blended, resize.along_row(), out);
    };
  } else {
    return {};
  }
  return call_of(std::move(step), "resize");
}

Call bind_resize(const BindRequest& request);

/// The tables depend on the region to crop. Where that is computed, as in a detector's loop, each run binds
/// again.
Call bind_when_run(const BindRequest& request) {
  std::vector<std::optional<Fact>> inputs;
  for (const Fact* const input : request.inputs)
    inputs.push_back(input != nullptr ? std::optional(*input) : std::nullopt);
  const auto run = [inputs, output = request.outputs[0], node = &request.node,
                    threads = request.threads](const Frame& frame) {
    std::vector<std::optional<Fact>> known = inputs;
    std::vector<const Fact*> present;
    for (std::optional<Fact>& input : known) {
      if (input && !present.empty())
        input->constant =
            Tensor(input->dtype, to_shape(*input->shape), frame.inputs[present.size()], nullptr);
      present.push_back(input ? &*input : nullptr);
    }
    const Call call = bind_resize({*node, present, {&output, 1}, threads});
    Tensor scratch(DType::uint8, {static_cast<int64_t>(call.scratch_bytes)});
    call.run({frame.inputs, frame.outputs, static_cast<std::byte*>(scratch.raw()), frame.workers});
  };
  return {.run = run, .kernel = "resize"};
}

Call bind_resize(const BindRequest& request) {
  const Shape input = request.input_shape(0), shape = request.output_shape();
  const DType dtype = request.outputs[0].dtype;
  if (shape.empty() || std::max(std::ranges::max(input), std::ranges::max(shape)) > kLongestAxis) return {};
  const auto is_known = [](const Fact* fact) { return fact == nullptr || fact->constant; };
  if (!std::ranges::all_of(request.inputs.subspan(1), is_known)) {
    // Without antialiasing an axis has at most four taps, which keeps within `kMaxBlendedRows`.
    const bool is_bounded =
        dtype == DType::float32 && shape.size() <= 8 && !request.node.attrs.get_bool("antialias");
    return is_bounded ? bind_when_run(request) : Call();
  }

  std::vector<ResizeAxis> axes = resize_axes(request.facts());
  double blended_rows = 1;
  size_t last = axes.size();
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis].taps == 0) continue;
    if (last < axis) blended_rows *= static_cast<double>(axes[last].taps);
    last = axis;
  }
  if (blended_rows > kMaxBlendedRows) return {};
  if (last == axes.size()) {
    const size_t bytes = dense_bytes(dtype, shape);
    return {.run = [bytes](const Frame& frame) { std::memcpy(frame.outputs[0], frame.inputs[0], bytes); },
            .kernel = "copy"};
  }
  // To pick a few pixels is quicker than to gather them with vectors.
  const bool picks_few = axes[last].output_size < axes[last].input_size &&
                         request.node.attrs.get_string("mode", "nearest") == "nearest";
  return dtype == DType::float32 && !picks_few ? call_of(of_floats({request, axes, last}), "resize")
                                               : bind_wide_resize({request, axes, last}, dtype);
}

void infer_int8_resize(InferContext& ctx) {
  ctx.set_dtype(0, ops::kInt8Resize.params(ctx.node()).result_type);
  ctx.set_shape(0, Dims(ctx.rank(0)));
  ctx.set_shape(0, resized_shape(ctx));
}

/// Floats exist only for the row at hand.
Call bind_int8_resize(const BindRequest& request) {
  const int64_t longest =
      std::max(std::ranges::max(request.input_shape(0)), std::ranges::max(request.output_shape()));
  require(longest <= kLongestAxis, "cannot resize a quantised image with a side of {}", longest);
  std::vector<ResizeAxis> axes = resize_axes(request.facts());
  size_t last = axes.size() - 1;
  while (last > 0 && axes[last].taps == 0) --last;
  if (axes[last].taps == 0) {
    const int64_t size = axes[last].output_size;
    axes[last] = {axes[last].input_size, size, 1, axis_range(0, size), std::vector<double>(size, 1)};
  }
  Resize<float> step = of_floats({request, axes, last});
  // The input rows, and then the output row, follow the blended one in scratch memory.
  const int64_t pitch = round_up(step.row_length, kPanel) + kPanel,
                output_length = step.across.output * step.across.stride;
  size_t bytes = step.parallel_for.own_bytes();
  step.blended = ScratchArray<float>(bytes, (step.blended_rows + 1) * pitch + output_length);
  step.parallel_for = step.parallel_for.with_own_bytes(bytes);
  Ints places = axis_range(1, step.blended_rows + 2);
  for (int64_t& place : places) place *= pitch;
  step.resize_row =
      [=, of_row = step.resize_row, quant_params = ops::kInt8Resize.params(request.node).quant_params](
          const Resize<float>& resize, const void* input, Blend<float> rows, float* blended, void* out) {
        for (int64_t tap = 0; tap < rows.taps; ++tap)
          int8_kernels().dequantise(static_cast<const uint8_t*>(input) + rows.offsets[tap], rows.length,
                                    quant_params[0], blended + places[tap]);
        rows.offsets = places.data();
        of_row(resize, blended, rows, blended, blended + places.back());
        int8_kernels().quantise(blended + places.back(), output_length, quant_params[1],
                                static_cast<uint8_t*>(out));
      };
  return call_of(std::move(step), "int8 resize");
}

}  // namespace

StepKinds resize_steps() {
  return {{"Resize", bind_resize}, {ops::kInt8Resize, bind_int8_resize, infer_int8_resize}};
}

}  // namespace planish::cpu
