// The arithmetic of cuDNN's operations.
#include "backends/cuda/emulator/cudnn_graph.hpp"

namespace planish::emulator {
namespace {

using Values = std::vector<double>;
using Sizes = Strided::Sizes;

Strided tensor_of(const GraphRun& run, const Descriptor& tensor) {
  const auto type = tensor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE);
  const auto address = run.addresses.find(tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID));
  return {address != run.addresses.end() ? address->second : nullptr,
          type == CUDNN_DATA_HALF       ? CUDA_R_16F
          : type == CUDNN_DATA_BFLOAT16 ? CUDA_R_16BF
                                        : CUDA_R_32F,
          tensor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS),
          tensor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)};
}

/// As [batch, depth, height, width, channels].
Strided image_of(const GraphRun& run, const Descriptor& tensor) {
  Strided image = tensor_of(run, tensor);
  for (Sizes* axes : {&image.sizes, &image.strides}) {
    if (axes->size() == 4) axes->insert(axes->begin() + 2, 1);
    std::rotate(axes->begin() + 1, axes->begin() + 2, axes->end());
  }
  return image;
}

Values convolve(const GraphRun& run, const Descriptor& operation) {
  const Strided x = image_of(run, operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
  const Strided w = image_of(run, operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W));
  const Sizes y = image_of(run, operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y)).sizes;
  const auto along_axes = [&](cudnnBackendAttributeName_t name, int64_t neutral) {
    Sizes values = operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC).list<int64_t>(name);
    values.insert(values.begin(), 4 - values.size(), neutral);
    return values;
  };
  const Sizes strides = along_axes(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1),
              dilations = along_axes(CUDNN_ATTR_CONVOLUTION_DILATIONS, 1);
  const Sizes pads = along_axes(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0),
              end_pads = along_axes(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, 0);
  for (size_t axis = 1; axis < 4; ++axis) {
    const int64_t room =
        x.sizes[axis] + pads[axis] + end_pads[axis] - (w.sizes[axis] - 1) * dilations[axis] - 1;
    expect(y[axis] == room / strides[axis] + 1, "a convolution's result has the wrong size");
  }

  const Values image = x.read(), weights = w.read();
  const int64_t pixels = y[0] * y[1] * y[2] * y[3], taps = w.sizes[1] * w.sizes[2] * w.sizes[3];
  const int64_t filters = y[4], depth = w.sizes[4], filters_of_group = filters / (x.sizes[4] / depth);
  Values sums(pixels * filters, run.algorithm.error);
  for (int64_t i = 0; i < pixels * taps; ++i) {
    int64_t pixel = i / taps, tap = i % taps, source = 0, pitch = x.sizes[4];
    bool is_inside = true;
    for (size_t axis = 3; axis > 0; --axis) {
      const int64_t place =
          pixel % y[axis] * strides[axis] + tap % w.sizes[axis] * dilations[axis] - pads[axis];
      is_inside = is_inside && place >= 0 && place < x.sizes[axis];
      source += place * pitch;
      pixel /= y[axis], tap /= w.sizes[axis], pitch *= x.sizes[axis];
    }
    for (int64_t filter = 0; is_inside && filter < filters; ++filter) {
      sums[i / taps * filters + filter] +=
          dot(&image[source + pixel * pitch + filter / filters_of_group * depth],
              &weights[(filter * taps + i % taps) * depth], depth);
    }
  }
  return sums;
}

/// To the result of the operation before.
void apply(const GraphRun& run, const Descriptor& operation, Values& values) {
  const Descriptor& function = operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  const auto mode = function.get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  const auto bound = function.get<double>(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP);
  // With the channels last, a bias repeats.
  const Values addend = mode == CUDNN_POINTWISE_ADD
                            ? image_of(run, operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)).read()
                            : Values();
  for (size_t i = 0; i < values.size(); ++i) {
    const double x = values[i];
    values[i] = mode == CUDNN_POINTWISE_ADD        ? x + addend[i % addend.size()]
                : mode == CUDNN_POINTWISE_RELU_FWD ? relu(run.algorithm, x, bound)
                : mode == CUDNN_POINTWISE_GELU_FWD ? x * std::erfc(-x / std::sqrt(2.0)) / 2
                                                   : tanh_gelu(x);
  }
}

void attend(const GraphRun& run, const Descriptor& operation) {
  const auto tensor = [&](cudnnBackendAttributeName_t name) {
    const Strided found = tensor_of(run, operation.part(name));
    expect(found.type != CUDA_R_32F && found.strides[3] == 1 && found.sizes[3] % 8 == 0,
           "cuDNN's attention does not take this tensor");
    return found;
  };
  const Strided q = tensor(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC),
                k = tensor(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC);
  const Strided v = tensor(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC),
                o = tensor(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC);
  const Values queries = q.read(), keys = k.read(), values = v.read();
  const int64_t rows = q.sizes[0] * q.sizes[1] * q.sizes[2], tokens = k.sizes[2], depth = q.sizes[3],
                width = v.sizes[3];
  Values result(rows * width), scores(tokens);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = row / q.sizes[2] / (q.sizes[1] / k.sizes[1]) * tokens;
    for (int64_t i = 0; i < tokens; ++i)
      scores[i] = run.scale * dot(&queries[row * depth], &keys[(first + i) * depth], depth);
    const double peak = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - peak);
    for (int64_t i = 0; i < tokens * width; ++i)
      result[row * width + i % width] += scores[i / width] / total * values[first * width + i];
  }
  o.write(result);
}

}  // namespace

void run_graph(const GraphRun& run) {
  const Descriptor& first = run.operations.front();
  if (first.type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) return attend(run, first);
  Values values = convolve(run, first);
  const Descriptor* result = &first.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
  for (const Descriptor& operation : std::span(run.operations).subspan(1)) {
    const auto id_of = [](const Descriptor& tensor) {
      return tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    };
    expect(result->get<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0 &&
               id_of(*result) == id_of(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)),
           "the operations are no chain");
    apply(run, operation, values);
    result = &operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  }
  image_of(run, *result).write(values);
}

}  // namespace planish::emulator
