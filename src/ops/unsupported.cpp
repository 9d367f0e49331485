#include "ops/unsupported.hpp"

#include <algorithm>

#include "ops/registry.hpp"

namespace planish {

std::string why_unsupported(const Node& node) {
  if (find_newest_operator(node.domain, node.op) != nullptr)
    return "this operator is not defined in so old an opset";
  if (node.domain == "com.microsoft.nchwc" || node.domain == "com.ms.internal.nhwc") {
    return "ONNX Runtime laid this model out for one processor; use the original, or save it at the level "
           "ORT_ENABLE_EXTENDED";
  }
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return node.domain == kMicrosoftDomain && std::ranges::count(names, node.op) > 0;
  };
  if (is_among({"EPContext"})) {
    return text("it holds an engine for the provider \"{}\", with which ONNX Runtime can run this model",
                node.attrs.get_string("source", ""));
  }
  if (is_among({"BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"})) {
    return "it holds a whole generation loop; export the encoder and the decoder as models of their own, and "
           "run the decoder once for each token";
  }
  if (is_among(
          {"PagedAttention", "SparsePagedAttention", "VarlenCausalConvWithState", "VarlenNGramHashMapping"}))
    return "it serves a paged cache; export the model without paged attention";
  if (is_among({"DecoderAttention", "DecoderMaskedSelfAttention", "DequantizeWithOrder", "GemmFloat8",
                "LongformerAttention", "MatMulFpQ4", "MatMulNBitsMlp", "MatMulNBitsQkv", "QOrderedAttention",
                "QOrderedGelu", "QOrderedLayerNormalization", "QOrderedLongformerAttention", "QOrderedMatMul",
                "QuantizeWithOrder"})) {
    return "it is made for one of ONNX Runtime's hardware-specific kernels; use the model from before it was "
           "fused, or export it for the CPU";
  }
  return "there is no such operator; a plugin can add it";
}

}  // namespace planish
