"""Real models against ONNX Runtime. Run by `make test-models`; the zoo fetches each on first use."""

import numpy as np
import onnx
import pytest

import planish
from bench import runtimes
from bench.agreement import amplified_disagreements, disagreements, quantized_disagreements
from bench.workload import carrying_state
from bench.zoo import MODELS, ModelUnavailableError, text

# Kokoro's harmonic source is where its noise is drawn (the published file leaves the noise out).
# The vocoder then takes the phase of nearly empty spectral bins, so ONNX Runtime's own waveform
# changes completely with its optimisation level. These are the pitch and the features before that.
KOKORO_BEFORE_SOURCE = [
    "/decoder/decoder/generator/Transpose_output_0",
    "/decoder/decoder/generator/ups.0/ConvTranspose_output_0",
]
# "The capital of France is", in GPT-2's vocabulary.
PROMPT = [464, 3139, 286, 4881, 318]
GENERATED_TOKENS = 24
QUANTIZED = [name for name, model in MODELS.items() if model.original]


def path_or_skip(model):
    try:
        return model.path()
    except ModelUnavailableError as reason:
        pytest.skip(str(reason))


def judge(source):
    options = runtimes.onnxruntime_options(threads=1)
    return runtimes.onnxruntime_call(runtimes.onnxruntime_session(source, options))


def as_arrays(outputs):
    """Turns ZipMap's list of dicts into an array of its keys and one of its values."""
    arrays = {}
    for name, value in outputs.items():
        if isinstance(value, list):
            arrays[f"{name} keys"] = np.array([sorted(row) for row in value])
            arrays[name] = np.array([[row[key] for key in sorted(row)] for row in value], np.float32)
        else:
            arrays[name] = value
    return arrays


def assert_agrees(actual, expected, exact, tolerance, case):
    assert list(actual) == list(expected)
    if exact:
        wrong = amplified_disagreements(actual, expected, exact, tolerance)
    else:
        wrong = disagreements(as_arrays(actual), as_arrays(expected), tolerance)
    assert not wrong, f"{case}: {'; '.join(wrong)}"


def check_cases(model, source, expected_from, folder, **options):
    """Runs every case on one engine, and again on that engine saved and loaded."""
    engine = planish.build(source, **options)
    file = folder / "model.planish"
    engine.save(file)
    loaded = planish.load(file)
    file.unlink()  # pytest keeps its folders, and these files add up to gigabytes.
    assert not loaded.rebuilt

    for sizes in model.cases:
        inputs = model.inputs(**sizes)
        expected = expected_from(inputs)
        exact = planish.build(source, optimize=False).run(inputs) if model.amplifies_rounding else None
        assert_agrees(engine.run(inputs), expected, exact, model.tolerance, f"as built, {sizes}")
        assert_agrees(loaded.run(inputs), expected, exact, model.tolerance, f"after loading, {sizes}")


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("kokoro", *QUANTIZED)])
def test_matches(name, tmp_path):
    path = path_or_skip(MODELS[name])
    check_cases(MODELS[name], path, judge(path), tmp_path)


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_is_closer_to_an_exact_run_than_fp32_is(name):
    model = MODELS[name]
    engine = planish.build(model.path())
    loaded = planish.load(engine.serialize())
    exact, fp32 = runtimes.exact_onnxruntime(model.path()), judge(model.original.path())
    for sizes in model.cases:
        inputs = model.inputs(**sizes)
        outputs = engine.run(inputs)
        assert not quantized_disagreements(outputs, exact(inputs), fp32(inputs)), sizes
        assert_agrees(loaded.run(inputs), outputs, None, 0, f"after loading, {sizes}")


@pytest.mark.parametrize("name", ["resnet50-int8", "mobilenetv2-int8"])
def test_the_rule_for_quantized_models_catches_one_wrong_zero_point(name):
    model = MODELS[name]
    proto = onnx.load(model.path())
    sums = [node for node in proto.graph.node if node.op_type == "Add"]
    reader = next(node for node in proto.graph.node if node.output[0] == sums[-1].input[0])
    zero_point = next(tensor for tensor in proto.graph.initializer if tensor.name == reader.input[2])
    wrong = np.uint8(onnx.numpy_helper.to_array(zero_point) - 8)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(wrong, "wrong"))
    reader.input[2] = "wrong"
    inputs = model.inputs()
    sources = (proto.SerializeToString(), model.path(), model.original.path())
    assert quantized_disagreements(*(runtimes.exact_onnxruntime(source)(inputs) for source in sources))


@pytest.mark.parametrize("name", ["resnet50", "minilm"])
def test_matches_through_the_onnxruntime_backend(name, ort_library, tmp_path):
    path = path_or_skip(MODELS[name])
    check_cases(MODELS[name], path, judge(path), tmp_path, backend="onnxruntime:cpu")


def check_inner_values(model, names, folder):
    exposed = onnx.load(model.path())
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    network = planish.parse(model.path()).select_outputs(names)
    check_cases(model, network, judge(exposed.SerializeToString()), folder)


def test_kokoro_matches_up_to_its_harmonic_source(tmp_path):
    check_inner_values(MODELS["kokoro"], KOKORO_BEFORE_SOURCE, tmp_path)


def test_piper_matches_into_its_vocoder(tmp_path):
    check_inner_values(MODELS["piper"], ["/dec/ups.0/ConvTranspose_output_0"], tmp_path)


def test_kokoro_gives_audio_of_the_right_length():
    model = MODELS["kokoro"]
    inputs = model.inputs(phonemes=7)
    waveform = planish.build(model.path()).run(inputs)["waveform"]
    assert waveform.shape == judge(model.path())(inputs)["waveform"].shape
    assert np.isfinite(waveform).all()
    assert waveform.std() > 0


def test_distilgpt2_decodes_with_its_cache_in_the_context():
    model = MODELS["distilgpt2"]
    rng = np.random.default_rng(0)
    cache = text.CACHES[model.name]
    ours = planish.build(model.path()).context(state=cache.state)
    theirs = carrying_state(judge(model.path()), cache.state)
    for decoder in (ours, theirs):
        decoder.set_state(cache.filled(rng, past=0))

    ids, past = np.array([PROMPT]), 0
    for _ in range(GENERATED_TOKENS):
        inputs = text.new_tokens(rng, tokens=ids.size, past=past) | {"input_ids": ids}
        expected = theirs.run(inputs)
        assert not disagreements(ours.run(inputs), expected, model.tolerance), f"after {past} tokens"
        past += ids.size
        ids = expected["logits"][:, -1:].argmax(axis=-1)
