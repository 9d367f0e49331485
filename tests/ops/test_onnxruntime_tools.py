"""Small models as ONNX Runtime's quantiser and optimiser really write them."""

import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic

from support import assert_runtimes_agree, from_text, normal
from support.arrays import i32

DENSE = from_text(
    """g (float[n,16] x) => (float[n,16] y) {
        a = MatMul(x, w)  b = MatMul(x, v)  c = Add(a, bias)  d = Mul(b, c)
        e = MatMul(d, w)  y = Add(e, bias)
    }""",
    {"w": normal(16, 16) / 4, "v": normal(16, 16, seed=1) / 4, "bias": normal(16)},
)
RECURRENT = from_text(
    """g (float[t,n,8] x) => (float[t,2,n,6] y) {
        y = LSTM<hidden_size=6, direction="bidirectional">(x, w, r, bias)
    }""",
    {"w": normal(2, 24, 8) / 4, "r": normal(2, 24, 6) / 4, "bias": normal(2, 48)},
)
ENCODER = from_text(
    """g (int32[n,s] ids, int32[n,s] segments, int32[n,s] mask) => (float[n,s,8] y) {
        x, lengths = com.microsoft.EmbedLayerNormalization(
            ids, segments, words, places, kinds, gamma, beta, mask)
        y = com.microsoft.Attention<num_heads=2>(x, w, bias, lengths)
    }""",
    {
        "words": normal(9, 8),
        "places": normal(5, 8),
        "kinds": normal(2, 8),
        "gamma": normal(8),
        "beta": normal(8, seed=1),
        "w": normal(8, 24) / 4,
        "bias": normal(24),
    },
)
TOKENS = {"ids": i32([1, 8, 3, 0]), "segments": i32([0, 0, 1, 1]), "mask": i32([1, 1, 1, 0])}


def optimised(model, folder):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return onnx.load(options.optimized_model_filepath)


def operators_of(model):
    return {node.op_type for node in model.graph.node}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("model", "feeds", "written", "tolerance"),
    [
        (DENSE, {"x": normal(3, 16)}, {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}, 1e-4),
        # ONNX Runtime also rounds an LSTM's inputs and state.
        (RECURRENT, {"x": normal(5, 2, 8)}, {"DynamicQuantizeLSTM"}, 3e-2),
        (ENCODER, TOKENS, {"QAttention", "QEmbedLayerNormalization"}, 1e-4),
    ],
)
def test_quantised_and_then_optimised(tmp_path, per_channel, model, feeds, written, tolerance):
    path = tmp_path / "quantised.onnx"
    onnx.save(model, path)
    settings = {"per_channel": per_channel, "reduce_range": True, "weight_type": QuantType.QInt8}
    quantize_dynamic(path, path, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT}, **settings)
    fused = optimised(onnx.load(path), tmp_path)
    assert written <= operators_of(fused)
    assert_runtimes_agree(fused, feeds, tolerance=tolerance)


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu<alpha=0.3>", "HardSigmoid", "Selu"])
def test_a_dense_layer_with_its_activation(tmp_path, activation):
    text = f"g (float[n,8] x) => (float[n,4] y) {{ h = Gemm<transB=1>(x, w, bias)  y = {activation}(h) }}"
    fused = optimised(from_text(text, {"w": normal(4, 8), "bias": normal(4)}), tmp_path)
    assert operators_of(fused) == {"FusedGemm"}
    assert_runtimes_agree(fused, {"x": normal(3, 8)})
