"""Single operators at realistic sizes, beside ONNX Runtime.

Every operator in the registry has a row here, or a reason for having none; a test holds to that.
"""

from bench.operators import contrib, elementwise, layers, movement, reductions, tabular
from bench.operators.row import Row

ROWS: list[Row] = [
    row for family in (elementwise, reductions, movement, layers, tabular, contrib) for row in family.ROWS
]

# Each reason, with the operators that it excuses.
UNTIMED = {
    "It moves no data": """
        Constant Dropout Flatten Identity MemcpyFromHost MemcpyToHost Optional OptionalGetElement
        OptionalHasElement Reshape SequenceAt SequenceEmpty SequenceErase SequenceInsert SequenceLength
        Shape Size Squeeze Unsqueeze com.microsoft::ExpandDims""",
    "It makes a constant, once": """
        BlackmanWindow HammingWindow HannWindow MelWeightMatrix""",
    "It is another spelling of an operator that has a row": """
        CastLike ConstantFill DynamicSlice Scatter Upsample com.microsoft::ConvTransposeWithDynamicPads
        com.microsoft::DequantizeLinear com.microsoft::GatherND com.microsoft::GridSample com.microsoft::Pad
        com.microsoft::QLinearConv com.microsoft::QLinearMatMul com.microsoft::QuantizeLinear
        com.microsoft::Range com.microsoft::TransposeMatMul com.microsoft::Trilu CausalConvWithState
        LinearAttention ai.onnx.ml::TreeEnsemble""",
    "It takes maps or strings, which cross from Python one at a time": """
        RegexFullMatch StringConcat StringNormalizer StringSplit ai.onnx.ml::CastMap
        ai.onnx.ml::CategoryMapper ai.onnx.ml::DictVectorizer ai.onnx.ml::ZipMap com.microsoft::Tokenizer""",
    "A model of the suite is made of it": """
        ai.onnx.ml::TreeEnsembleClassifier""",
    "It works on a cache that only a decoder's state can fill": """
        com.microsoft::DecoderMaskedMultiHeadAttention com.microsoft::SparseAttention""",
    "ONNX Runtime has no CPU kernel to compare with": """
        DequantizePacked EfficientNMS_TRT Expm1 GeGLU GroupedMatMul ImageDecoder Log1p LogCumSumExp Pack
        SwiGLU Unpack TRT::EfficientNMS_TRT trt.plugins::EfficientNMS_TRT ai.onnx.preview::FlexAttention
        com.microsoft::BiasAdd com.microsoft::BiasSoftmax com.microsoft::BiasSplitGelu
        com.microsoft::FusedMatMulActivation com.microsoft::GatedRelativePositionBias
        com.microsoft::GemmFastGelu com.microsoft::GroupNorm com.microsoft::MatMulBlockQuantizedFp4Weight
        com.microsoft::MatMulBlockQuantizedFp8Weight com.microsoft::NhwcConv com.microsoft::NhwcFusedConv
        com.microsoft::PackedAttention com.microsoft::PackedMultiHeadAttention
        com.microsoft::RelativePositionBias com.microsoft::RemovePadding com.microsoft::RestorePadding
        com.microsoft::SkipGroupNorm com.microsoft::SwiGLU""",
}
