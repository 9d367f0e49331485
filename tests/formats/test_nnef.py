"""NNEF's language and containers, and what is refused in either direction."""

import io
import tarfile

import numpy as np
import pytest

import planish
from support.command import command, saved
from support.compare import assert_close, run
from support.models import from_text, normal
from support.onnx_text import model, refusal

X = np.float32([[1, -2, 3], [4, 5, -6]])
AFFINE = "g (float[n, 3] x) => (float[n, 3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) }"


def archive(body, fragments=""):
    text = (
        f"version 1.0;\n{fragments}\ngraph g(x) -> (y) {{\nx = external(shape = [2, 3]);\n{body}\n}}".encode()
    )
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        member = tarfile.TarInfo("graph.nnef")
        member.size = len(text)
        tar.addfile(member, io.BytesIO(text))
    return file.getvalue()


@pytest.mark.parametrize(
    ("body", "fragments", "expected"),
    [
        ("y = add(x, [10.0, 20.0]);", "", X + np.float32([[10], [20]])),
        ("y = sum_reduce(x, axes = [1]);", "", X.sum(axis=1, keepdims=True)),
        ("y = slice(x, axes = [1], begin = [1], end = [0]);", "", X[:, 1:]),
        ("[a, y] = split(x, axis = 1, ratios = [1, 2]);", "", X[:, 1:]),
        (
            "y = f(x);",
            "fragment f(a: tensor<scalar>, k: scalar = 2.0) -> (b: tensor<scalar>) { b = -a * k; }",
            -2 * X,
        ),
    ],
)
def test_meaning(body, fragments, expected):
    assert_close(run(archive(body, fragments), {"x": X})["y"], expected)


@pytest.mark.parametrize(
    ("body", "fragments", "code", "words"),
    [
        ("y = relu(x;", "", "invalid_model", "line 5, column 11"),
        ("y = wibble(x);", "", "unsupported_operator", "wibble"),
        ("y = variable(label = 'w', shape = [1]);", "", "invalid_model", "w.dat"),
        ("y = " + "(" * 5000 + "x;", "", "limit_exceeded", "nesting"),
        ("y = f(x);", "fragment f(a) -> (b) { b = f(a); }", "limit_exceeded", "nested"),
        ("[a, y] = x;", "", "invalid_node", "expected a list"),
    ],
    ids=["syntax", "operation", "file", "brackets", "recursion", "unpacking"],
)
def test_refusals(body, fragments, code, words):
    assert words in str(refusal(code, planish.parse, archive(body, fragments)))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "cp1252"), *(("\ufeff", name) for name in ["utf-8", "utf-16-le", "utf-16-be"])],
)
def test_text_as_editors_save_it(tmp_path, mark, encoding, newline):
    text = (
        mark
        + "version 1.0;\n# modèle\ngraph g(x) -> (y) {\nx = external(shape = [2, 3]);\ny = mul(x, 2.0);\n}\n"
    )
    (tmp_path / "graph.nnef").write_text(text, encoding, newline=newline)
    assert_close(run(tmp_path, {"x": X})["y"], 2 * X)
    (tmp_path / "graph.nnef").write_text(text.replace("2.0)", "2.0"), encoding, newline=newline)
    assert "line 5, column 15" in str(refusal("invalid_model", planish.parse, tmp_path))


@pytest.mark.parametrize("name", ["m.tar", "m.tgz", "folder"])
def test_each_container_is_a_source(name, tmp_path):
    command("export", saved(model(AFFINE), tmp_path / "m.onnx"), "--to", "nnef", "-o", tmp_path / name)
    info = planish.inspect(tmp_path / name)
    assert (info.format, info.inputs[0].shape) == ("nnef", ("N", 3))
    engine = planish.build(tmp_path / name).serialize()
    assert planish.inspect(engine).inputs == info.inputs
    assert_close(run(engine, {"x": X})["y"], X * np.float32([1, 2, 3]))


def test_a_tensor_file_must_agree_with_its_declaration():
    tar = planish.export_nnef(model(AFFINE), None)
    assert tar == planish.export_nnef(model(AFFINE), None)
    assert "weights.dat" in str(refusal("invalid_model", planish.parse, tar.replace(b"[1, 3]", b"[3, 1]")))


def test_all_that_cannot_be_written_is_listed(tmp_path):
    source = model("g (float[2] x) => (float[2] y) { a = Erf(x) y = Atan(a) }")
    error = refusal(
        "unsupported_operator", planish.export_nnef, source, tmp_path / "m.tar", dialect="khronos"
    )
    assert [problem.message.split()[-1] for problem in error.diagnostics] == ["Erf", "Atan"]
    assert not list(tmp_path.iterdir())


def test_quantised_weights_are_written_as_floats(tmp_path):
    codes = np.random.default_rng(0).integers(-128, 128, (96, 80), np.int8)
    text = "g (float[2,96] x) => (y) { w = DequantizeLinear(codes, scale) y = MatMul(x, w) }"
    planish.export_nnef(
        from_text(text, {"codes": codes, "scale": np.float32(0.01)}), tmp_path / "out.nnef.tar", batch=2
    )
    x = normal(2, 96)
    assert_close(run(tmp_path / "out.nnef.tar", {"x": x})["y"], x @ (codes * np.float32(0.01)))


def test_names_are_made_legal_and_stay_apart():
    source = model(
        'g (float[n] "a:0", float[n] "a/0", float[n] N) => (float[n] "for") { "for" = Sum("a:0", "a/0", N) }'
    )
    info = planish.inspect(planish.export_nnef(source, None))
    assert [value.name for value in (*info.inputs, *info.outputs)] == ["a_0", "a_0_2", "N_2", "_for"]


def test_the_khronos_dialect_needs_every_size():
    assert "x" in str(refusal("invalid_option", planish.export_nnef, model(AFFINE), None, dialect="khronos"))
    tar = planish.export_nnef(model(AFFINE), None, batch=2, dialect="khronos")
    assert planish.inspect(tar).inputs[0].shape == (2, 3)


def test_a_gzipped_export_does_not_hold_the_time(tmp_path):
    planish.export_nnef(model(AFFINE), tmp_path / "m.tgz")
    assert (tmp_path / "m.tgz").read_bytes()[4:8] == bytes(4)
