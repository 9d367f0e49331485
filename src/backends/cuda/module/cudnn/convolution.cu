#include <cfloat>

#include "backends/cuda/module/cudnn/graph.hpp"

namespace planish::cuda {
namespace {

/// Convolution, plus residual, plus bias, then the activation: the order that cuDNN has precompiled engines
/// for.
class ConvolutionGraph : public OperationGraph {
 public:
  explicit ConvolutionGraph(const LibraryConvolution& convolution)
      : OperationGraph{.dtype = convolution.dtype, .allows_tf32 = convolution.options.allows_tf32},
        convolution_(convolution),
        left_(1 + convolution.options.has_residual + convolution.options.has_bias +
              (convolution.options.activation.function != "Identity"_fn)) {
    Descriptor result = convolve();
    if (convolution.options.has_residual)
      result = apply(CUDNN_POINTWISE_ADD, {result, input(convolution.result, kResidual)});
    if (convolution.options.has_bias)
      result = apply(CUDNN_POINTWISE_ADD, {result, input(convolution.bias, kBias)});
    if (left_ > 0) apply(mode_of(convolution.options.activation.function), {result});
  }

 private:
  static cudnnPointwiseMode_t mode_of(Function activation) {
    if (activation == "Clip"_fn) return CUDNN_POINTWISE_RELU_FWD;
    return activation == "Gelu"_fn ? CUDNN_POINTWISE_GELU_FWD : CUDNN_POINTWISE_GELU_APPROX_TANH_FWD;
  }

  Descriptor tensor(const LibraryLayout& layout, int64_t id) const {
    return tensor_descriptor(layout, convolution_.spatial_rank + 2, id > kOutputId ? DType::float32 : dtype,
                             id);
  }

  Descriptor input(const LibraryLayout& layout, int index) {
    return tensor(layout, input_id(inputs.emplace_back(index)));
  }

  /// Only the last is stored.
  Descriptor next_result() { return tensor(convolution_.result, kOutputId + --left_); }

  Descriptor convolve() {
    const int64_t rank = convolution_.spatial_rank;
    const Descriptor window =
        Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, rank)
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, rank, convolution_.pads)
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, rank, convolution_.end_pads)
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, rank, convolution_.dilations)
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, rank, convolution_.strides)
            .finalised();
    Descriptor result = next_result();
    operations.push_back(
        Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {input(convolution_.image, kData)})
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {input(convolution_.weights, kWeights)})
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {result})
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {window})
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F));
    return result;
  }

  Descriptor apply(cudnnPointwiseMode_t mode, const std::vector<Descriptor>& arguments) {
    Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
    if (mode == CUDNN_POINTWISE_RELU_FWD) {
      // NVIDIA's own frontend lets the bound be no higher in float32 arithmetic.
      const double bound = std::min(convolution_.options.activation.beta, FLT_MAX);
      function.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN)
          .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, bound);
    }
    Descriptor result = next_result();
    Descriptor& operation = operations.emplace_back(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function.finalised()})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {arguments[0]})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {result})
        .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1.0F);
    if (arguments.size() > 1) operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {arguments[1]});
    return result;
  }

  const LibraryConvolution& convolution_;
  int64_t left_;
};

}  // namespace

void check_description(const LibraryConvolution& call) {
  const ConvolutionGraph graph(call);
  for (const Descriptor& operation : graph.operations) operation.finalised();
}

Routine prepare_call(const CudnnHandle& handle, const LibraryConvolution& call, const AlgorithmChoice& choice,
                     const cudaStream_t& stream) {
  return prepare_graph(handle, ConvolutionGraph(call), choice, stream);
}

}  // namespace planish::cuda
