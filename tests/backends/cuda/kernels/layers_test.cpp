// MatMuls, convolutions and pools.
#include "backends/cuda/kernels/choosy_gpu.hpp"
#include "backends/cuda/kernels/comparison.hpp"

namespace planish::testing {
namespace {

const std::vector<Case> kProducts{
    {"Relu(MatMul(float32[n,3,20], weights[20,8] - 1) + weights[8] + float32[n,3,8])", "library"},
    {"Gelu(MatMul(float32[n,7], weights[7,5] - 1) + weights[1,5], approximate=tanh)", "library"},
    {"Sigmoid(Gemm(float32[n,16], weights[8,16] - 1, weights[8], transB=1))", "library"},
    {"MatMul(float32[n,2,3,5], float32[n,2,5,7]), MatMul(float32[3,5], float32[n,5,4]), "
     "MatMul(float32[n,1,3,5], float32[2,5,4])",
     "library library library"},
    {"MatMul(float32[2,n], float32[n,3]) + weights[3]", "library"},
    {"y = MatMul(float32[n,4], weights[4,4]); Relu(y), y + weights[5,1,4]", "library map map"},
    {"x = float32[n,8,6,5]; y = Relu(Conv(x, weights[8,8,3,3] - 1, weights[8], pads={1,1,1,1})); "
     "Relu(Conv(y, weights[8,8,1,1] - 1, weights[8]) + y)",
     "copy library library copy"},
    {"x = float32[n,8,5,5]; Relu(Conv(x, weights[8,8,3,3] - 1, weights[8], pads={1,1,1,1}) + x)",
     "copy library copy"},
    {"Swish(Conv(float32[n,4,9,8], weights[6,2,3,2] - 1, group=2, strides={2,1}, dilations={1,2}, "
     "pads={1,2,1,2}))",
     "copy library copy"},
};

TEST_F(CudaSteps, Products) {
  check_all(kProducts);
  check({"Gemm(float16[6,n], float16[6,4], float16[4], transA=1)", "copy library"}, {.tolerance = 0x1p-9});
}

TEST_F(CudaSteps, ProductsWithVectors) {
  check_all({{"MatMul(float32[n,3,8], weights[8]), MatMul(float32[8], float32[n,8,4])", "library library"},
             {"MatMul(float32[8], weights[8,4]), MatMul(float32[8], weights[8])", "library library"}});
}

void check_scaled_products(const std::string& kernel) {
  const Setting halves{.tolerance = 0x1p-9};
  const std::string gemm = "Gemm(float16[n,8], float16[8,4], ";
  check({gemm + "float16[4], alpha=0.25)", kernel}, halves);
  check({gemm + "float16[n,1], alpha=-2.0, beta=0.5)", kernel + " map map"}, halves);
  // An addend that counts for nothing may be NaN.
  check({gemm + "Cast(Log(0 - weights[4]), to=10), beta=0.0)", kernel}, halves);
  // The sums are beyond float16 until they are scaled.
  check({"Gemm(Abs(float16[n,8]) + 1, Cast(weights[8,4] * 30000, to=10), alpha=0.001)", "map " + kernel},
        halves);
}

TEST_F(CudaSteps, ScaledProducts) {
  check_scaled_products("library");
}

TEST_F(CudaSteps, FusedActivationsKeepNanAndInfinity) {
  // The logarithms of negative inputs are NaN, and the reciprocals of their ReLUs infinite.
  for (const std::string x : {"Log(float32[n,8,8,8] + 2.9)", "Reciprocal(Relu(float32[n,8,8,8] + 2.9))"}) {
    check_all({{"Relu(MatMul(" + x + ", weights[8,8]) + weights[8])"},
               {"Relu(Conv(" + x + ", weights[8,8,3,3], weights[8]))"}});
  }
  check_all({{"Gelu(MatMul(Log(float32[n,8,8] + 2.5), weights[8,8]), approximate=tanh)"}});
}

TEST_F(CudaSteps, Windows) {
  check_all({
      {"Conv(float32[n,3,9], weights[4,3,3] - 1, auto_pad=SAME_UPPER, strides={2}), Conv(float32[n,2,4,3,4], "
       "float32[3,2,2,2,3], pads={0,1,0,1,0,0})"},
      {"Clip(Conv(float32[n,8,7,6], weights[8,1,3,3] - 1, weights[8], group=8, strides={2,2}, "
       "pads={1,1,1,1}), 0, 6)",
       "copy depthwise copy"},
      {"x = float32[n,3,5,5]; Conv(x, weights[3,1,3,3], group=3, auto_pad=SAME_LOWER) + x",
       "copy depthwise copy"},
      {"ConvTranspose(float32[n,4,3,4], weights[4,3,3,2] - 1, weights[6], group=2, strides={2,3}, "
       "pads={1,0,0,1}, output_padding={1,0})",
       "copy direct convolution copy"},
      {"ConvTranspose(float32[n,2,5], weights[2,3,3], dilations={2}, strides={2}, auto_pad=SAME_UPPER)"},
      {"x = float32[n,4,7,6]; MaxPool(x, kernel_shape={3,3}, strides={2,2}, pads={1,1,1,1}), AveragePool(x, "
       "kernel_shape={2,3}, pads={1,1,0,0})",
       "copy pool copy pool copy"},
      {"AveragePool(float32[n,3,8], kernel_shape={3}, strides={3}, pads={1,0}, ceil_mode=1, "
       "count_include_pad=1), MaxPool(float32[n,2,4,5,4], kernel_shape={2,2,2}, dilations={1,2,1})"},
      {"y = Conv(float32[n,3,6,6], weights[8,3,1,1]); Concat(y * Sigmoid(GlobalAveragePool(y)), y, axis=1)"},
  });
  check({"MaxPool(float32[n,4,6,6], kernel_shape={2,2})"}, {.has_special_values = true});
}

TEST_F(CudaSteps, EachRewriteCanBeSwitchedOff) {
  for (const std::string& name : gpu_backend().switches()) {
    for (const Case& test : kProducts) check(test, {{.disabled = {name}}});
  }
}

TEST_F(CudaSteps, TunedEnginesAgree) {
  for (const Case& test : {kProducts[0], kProducts[7]})
    check(test, {{.precision = {Precision::fp16}, .tune = true}, 0x1p-7});
}

TEST_F(CudaSteps, FinishesWhatALibraryRefuses) {
  using Options = cuda::LibraryOptions;
  auto& accepts = ChoosyGpu::accepts;
  accepts = [](const Options& options) { return options.activation.function == "Identity"_fn; };
  check_all(kProducts);
  accepts = [](const Options& options) {
    return options.activation.function == "Identity"_fn && !options.has_bias && !options.has_residual;
  };
  for (const Case& test : kProducts) check(test);
  accepts = [](const Options&) { return false; };
  for (const Case& test : kProducts) check_all({{test.formula}});
  check({kProducts[0].formula, "direct MatMul"});
  check({kProducts[7].formula, "copy direct convolution copy"});
  check_scaled_products("direct MatMul");
}

TEST_F(CudaSteps, Stems) {
  for (const std::string channels : {"1", "3", "4", "7"}) {
    for (const std::string stride : {"1", "2"}) {
      check_all({{"Relu(Conv(float32[n," + channels + ",9,7], weights[8," + channels +
                  ",3,3] - 1, weights[8], strides={" + stride + "," + stride + "}))"}});
    }
  }
  const std::string stem = "Conv(float32[n,3,9,7], weights[8,3,3,3] - 1)";
  EXPECT_EQ(compare_with_reference(stem, {{.precision = {Precision::fp16}}, 0x1p-7}).steps,
            "pad channels library copy map");
  check({"Conv(float16[n,3,9], float16[4,3,2])", "copy pad channels pad library copy"},
        {.tolerance = 0x1p-9});
}

TEST_F(CudaSteps, Float16HoldsNoValueThatOutgrowsIt) {
  const Setting half{{.precision = {Precision::fp16}}, 0x1p-7};
  const std::string x = "x = Abs(float32[n,5,16]) + 1; ";
  // A gated product of about 10^7.
  check({x + "MatMul(Swish(MatMul(x, weights[16,8] * 100)) * MatMul(x, weights[16,8] * 100), weights[8,16])"},
        half);
  check({x + "y = Relu(MatMul(x, weights[16,8] * 100)); MatMul(y * y, weights[8,16])"}, half);
  // A residual stream of about 10^5, which only norms read.
  check({x + "a = MatMul(x, weights[16,16] * 1000) + MatMul(x, weights[16,16] * 1000); "
             "b = a + MatMul(RMSNormalization(a, weights[16]), weights[16,16] * 5000); "
             "MatMul(RMSNormalization(b, weights[16]), weights[16,4])"},
        half);
  // Scores of about 10^6, before they are scaled, for heads that are too deep to fuse.
  check({"MatMul(Softmax(MatMul(Abs(float32[n,3,160]) * 50, Abs(float32[n,160,6]) * 50) * 0.000001 + "
         "float32[6]), float32[n,6,4])"},
        half);
  // Positions of a rotary embedding.
  check({"Cos(MatMul(float32[n,4,1] + 3000, Floor(weights[1,6]) + 1))"}, half);
}

const std::vector<Case> kInt8{
    // Symmetric weights with a scale for each column, and then ones with a zero point.
    {"q = QuantizeLinear(float32[n,5,16], weights[1] / 30, Cast({100}, to=2)); "
     "Relu(Cast(MatMulInteger(q, Cast((weights[16,6] - 1) * 250, to=3), Cast({100}, to=2)), to=1) * "
     "weights[6] + weights[6] + float32[n,5,6])",
     "map library"},
    {"MatMulInteger(uint8[n,3,32], Cast(weights[32,16] * 160, to=2), Cast({3}, to=2), Cast(weights[16] * "
     "150, to=2))",
     "map library"},
    {"MatMulInteger(int8[n,7], Cast(weights[7,3] * 80, to=3), _, Cast({-5}, to=3))", "direct MatMul"},
    {"MatMulInteger(uint8[8], Cast(weights[8,2] * 160, to=2))"},
};

TEST_F(CudaSteps, Int8) {
  for (const Case& test : kInt8) check(test, {.tolerance = 1e-6});
  check({"x = float32[n,4,6]; q = QuantizeLinear(x, weights[4] / 100, Cast(weights[4] * 9, to=3)); "
         "q, DequantizeLinear(q, weights[6], axis=2), DequantizeLinear(QuantizeLinear(x, 0.01), weights[1])"},
        {.tolerance = 0, .has_special_values = true});
  ChoosyGpu::accepts = [](const cuda::LibraryOptions&) { return false; };
  for (const Case& test : kInt8) check({test.formula}, {.tolerance = 1e-6});
}

}  // namespace
}  // namespace planish::testing
