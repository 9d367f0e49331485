// Attention, and the MatMuls that make its heads.
#include "backends/cuda/kernels/choosy_gpu.hpp"
#include "backends/cuda/kernels/comparison.hpp"

namespace planish::testing {
namespace {

TEST_F(CudaSteps, Attention) {
  const std::string heads =
      "q = Transpose(float32[n,35,2,8], perm={0,2,1,3}); k = Transpose(float32[n,70,2,8], perm={0,2,3,1}); v "
      "= Transpose(float32[n,70,2,6], perm={0,2,1,3}); ";
  check_all({
      {heads + "Transpose(MatMul(Softmax(MatMul(q, k) * 0.125 + float32[n,1,1,70]), v), perm={0,2,1,3})",
       "attention"},
      {"MatMul(Softmax(MatMul(float32[n,3,5], float32[5,n]) * 0.25), float32[n,20])", "split attention"},
      {"MatMul(Softmax(MatMul(float32[1,4], float32[4,1]) * 0.25 + float32[n,3,6]), float32[6,4])",
       "split attention"},
  });
  // Whole tiles of keys, and whole rows, are masked.
  const std::string masked =
      "w = Softmax(MatMul(float32[n,9,4], float32[n,4,130]) + Log(Relu(float32[9,1] + Sign(weights[130]) * "
      "0) * Pad(weights[30], {100,0}))); ";
  check({masked + "MatMul(w, float32[n,130,4])", "map attention"});
  check({masked + "MatMul(Where(IsNaN(w), 0, w), float32[n,130,4])", "map attention"});
  check(
      {"MatMul(Softmax(MatMul(float32[2,128], float32[128,3]) * 0.01), float32[3,128])", "split attention"});
  check({"MatMul(Softmax(MatMul(float32[2,129], float32[129,3]) * 0.01), float32[3,4])",
         "library softmax library"});
}

/// Two heads, as they lie after a projection.
std::string attention_of(int queries, int keys, int depth, const std::string& mask) {
  return text(
      "q = Transpose(float32[n,{0},2,{2}], perm={{0,2,1,3}}); k = Transpose(float32[n,{1},2,{2}], "
      "perm={{0,2,3,1}}); "
      "v = Transpose(float32[n,{1},2,{2}], perm={{0,2,1,3}}); "
      "Transpose(MatMul(Softmax(MatMul(q, k) * 0.03{3}), v), perm={{0,2,1,3}})",
      queries, keys, depth, mask);
}

/// A third of the keys are masked, by the least float32, as exporters do it, or by minus infinity.
std::string padding_mask(int keys) {
  return text(" + Where(Less(float32[n,1,1,{}], -1), -3.4e38, weights[1] * 0)", keys);
}
std::string causal_mask(int queries, int keys) {
  return text(" + Log(Trilu(weights[{},{}], {{{}}}, upper=0))", queries, keys, keys - queries);
}

class CudaAttention : public CudaSteps, public ::testing::WithParamInterface<int> {};

TEST_P(CudaAttention, InTiles) {
  const int depth = GetParam();
  check_all({{attention_of(70, 136, depth, padding_mask(136)), "map attention"},
             {attention_of(66, 67, depth, causal_mask(66, 67)), "attention"}});
}

TEST_P(CudaAttention, SplitOverTheKeys) {
  const int depth = GetParam();
  check_all({{attention_of(1, 300, depth, padding_mask(300)), "map split attention"},
             {attention_of(3, 128, depth, causal_mask(3, 128)), "split attention"}});
  // The first chunks are wholly masked.
  check({attention_of(2, 270, depth, " + Log(Pad(weights[10], {260,0}))"), "split attention"});
}

INSTANTIATE_TEST_SUITE_P(Depth, CudaAttention, ::testing::Values(20, 64, 128),
                         ::testing::PrintToStringParamName());

TEST_F(CudaSteps, AttentionKeepsNanAndInfinity) {
  for (const int queries : {2, 9}) check({attention_of(queries, 140, 8, "")}, {.has_special_values = true});
}

/// Queries, keys and values from one input; `batch` is a size, or n.
std::string projected_attention(const std::string& batch, const std::string& ending) {
  return "x = float32[" + batch +
         ",9,16]; "
         "q = Transpose(Reshape(MatMul(x, weights[16,32] - 1) + weights[32], {0,9,4,8}), perm={0,2,1,3}); "
         "k = Transpose(Reshape(MatMul(x, weights[16,32] - 1), {0,9,4,8}), perm={0,2,3,1}); "
         "v = Transpose(Reshape(MatMul(x, weights[16,64] - 1) + weights[64], {0,9,4,16}), perm={0,2,1,3}); " +
         ending;
}

TEST_F(CudaSteps, OneMatMulMakesAllHeads) {
  const std::string attend = "MatMul(Softmax(MatMul(q, k) * 0.05), v)";
  check_all({{projected_attention("n", attend), "library attention"},
             {projected_attention("2", attend), "library attention"},
             {projected_attention("n", "Tanh(q), k, v"), "library copy copy copy map"}});
  check({projected_attention("n", attend)}, {{.disabled = {"cuda-packed-heads"}}});
  check_all(
      {{"y = Transpose(Reshape(float32[n,9,48], {0,9,3,2,8}), perm={2,0,3,1,4}); "
        "MatMul(Softmax(MatMul(Gather(y, 0), Transpose(Gather(y, 1), perm={0,1,3,2})) * 0.1), Gather(y, "
        "2))"}});
}

TEST_F(CudaSteps, HeadsShareKeysAndValues) {
  const auto repeated = [](const std::string& x) {
    return "Reshape(Expand(Unsqueeze(" + x + ", {2}), {1,1,3,1,1}), {0,6,20,8})";
  };
  for (const std::string batch : {"n", "2"}) {
    for (const std::string queries : {"1", "7"}) {
      check_all({{"k = float32[" + batch + ",2,20,8]; v = Tanh(k); MatMul(Softmax(MatMul(float32[" + batch +
                      ",6," + queries + ",8], Transpose(" + repeated("k") + ", perm={0,1,3,2})) * 0.1), " +
                      repeated("v") + ")",
                  queries == "1" ? "map split attention" : "map attention"}});
    }
  }
}

TEST_F(CudaSteps, AttentionRoundsACacheAsItReads) {
  for (const std::string queries : {"1", "7"}) {
    const auto [mismatch, steps] =
        compare_with_reference("k = Tanh(float32[n,2,20,8]); v = Sin(k); MatMul(Softmax(MatMul(float32[n,2," +
                                   queries + ",8], Transpose(k, perm={0,1,3,2}))), v), k, v",
                               {{.precision = {Precision::fp16}}, 0x1p-7});
    EXPECT_EQ(mismatch, "");
    EXPECT_EQ(steps, queries == "1" ? "map map map split attention map" : "map map map attention map");
  }
}

}  // namespace
}  // namespace planish::testing
