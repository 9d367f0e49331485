"""The files that `planish run` reads and writes."""

import io
import os
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support import from_nodes, from_text, node, normal
from support.command import command, command_json, saved

NUMERIC = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
TEXT = np.array([["plain", ""], ["naïve 日本語 🙂", "nul\0inside"]])


def identity(dtype, names=("x",), outputs=None):
    outputs = outputs or [f"y{i}" for i in range(len(names))]
    nodes = [node("Identity", [name], [output]) for name, output in zip(names, outputs, strict=True)]
    return saved(from_nodes(nodes, dict.fromkeys(names, (dtype, None)), outputs))


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asarray(array), version)
    return stream.getvalue()


def through(content, dtype):
    """Gives the content to an input of that type; returns what comes out, and the messages."""
    Path("data").write_bytes(content)
    done = command("run", identity(dtype), "-i", "data", "-o", "out", "--force")
    return np.load("out/y0.npy"), done.stderr


def refusal(content, dtype=np.float32):
    Path("data").write_bytes(content)
    return command_json("run", identity(dtype), "-i", "data", status=1)["error"]["message"]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("code", NUMERIC)
def test_every_type_in_both_orders_of_bytes_and_axes(code):
    array = (np.arange(24).reshape(2, 3, 4) * 5 % 97).astype(code)
    if array.dtype.kind == "c":
        array += 0.5j
    swapped = np.asfortranarray(array.astype(array.dtype.newbyteorder(">")))
    for stored in (array, swapped):
        assert_same(through(npy(stored), code)[0], array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 0, 3)])
def test_versions_scalars_and_empty_arrays(version, shape):
    assert_same(through(npy(normal(*shape), version), np.float32)[0], normal(*shape))


def test_a_header_as_other_writers_spell_it():
    header = b'{"shape": (1L,2L), "fortran_order":False,"descr":"<i2"}\n'
    content = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + b"\1\0\2\0"
    assert_same(through(content, np.int16)[0], np.array([[1, 2]], np.int16))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (TEXT, TEXT),
        (np.asfortranarray(TEXT.astype(TEXT.dtype.newbyteorder(">"))), TEXT),
        (np.char.encode(TEXT, "utf-8"), TEXT),
        (np.array([b"\xff\xfe", b"a"]), np.array([b"\xff\xfe", b"a"])),
        (np.array(""), np.array("")),
        (np.array([], str), np.array([], str)),
    ],
)
def test_strings(stored, expected):
    assert_same(through(npy(stored), object)[0], expected)


@pytest.mark.parametrize(
    ("given", "wanted", "written"),
    [
        (np.array([0.1, -np.inf, np.nan]), np.float32, np.float32),
        (np.array([-(2**31), 5], np.int32), np.int64, np.int64),
        (np.array([255, 0], np.uint8), np.float32, np.float32),
        (np.array([3.0, -2.0]), np.int32, np.int32),
        (np.array([1, 0]), bool, bool),
        (np.array([1.001, 300.7], np.float32), ml_dtypes.bfloat16, np.float32),
        (np.array([-8, 7]), ml_dtypes.int4, np.int8),
    ],
)
def test_numbers_are_converted_with_a_notice(given, wanted, written):
    result, notes = through(npy(given), wanted)
    assert_same(result, given.astype(wanted).astype(written))
    assert f"its data is {given.dtype}; converted" in notes


@pytest.mark.parametrize(
    ("given", "wanted", "message"),
    [
        ([1, 2.5], np.int64, "element 1 is 2.5"),
        ([np.nan], np.int64, "element 0 is nan"),
        ([2**31], np.int32, "element 0 is 2147483648"),
        ([-1], np.uint64, "element 0 is -1"),
        ([0, 2], bool, "element 1 is 2"),
        ([1e300], np.float32, "element 0 is 1e+300"),
        ([1000.0], ml_dtypes.float8_e4m3fn, "element 0 is 1000"),
        (["1"], np.float32, "its data is string"),
        ([1j], np.float32, "its data is complex128"),
    ],
)
def test_a_conversion_that_would_change_a_value_is_refused(given, wanted, message):
    assert message in refusal(npy(given), wanted)


def with_shape(shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return stream.getvalue() + bytes(8)


BAD_FILES = {
    "is empty": b"",
    "neither .npy nor .npz": b"1,2,3\n",
    "ends inside its header": npy(normal(2))[:40],
    "too few for float32[2]": npy(normal(2))[:-1],
    "too few for float32[1000000,1000000]": with_shape((10**6, 10**6)),
    "not one that NumPy writes": with_shape((-2,)),
    "more than 16 axes": with_shape((1,) * 17),
    "version 9": npy(normal(2)).replace(b"NUMPY\1", b"NUMPY\x09"),
    "several arrays": npy(normal(2)) * 2,
    "pickled": npy(np.array(["a", None])),
    "records": npy(np.zeros(2, [("a", "f4")])),
    "'M8' is not supported": npy(np.zeros(2, "datetime64[s]")),
    "save bfloat16": npy(np.zeros(2, ml_dtypes.bfloat16)),
    "not Unicode": npy(np.array(["a"]))[:-1] + b"\x7f",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_refused_by_its_cause(message):
    assert message in refusal(BAD_FILES[message])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_gives_inputs_by_name(save):
    names = ["a/b:0", "größe"]
    save("both.npz", **{names[1]: normal(300, 400), names[0]: normal(2), "labels": np.arange(2)})
    done = command("run", identity(np.float32, names), "-i", "both.npz", "-o", "out", env={"LC_ALL": "C"})
    assert_same(np.load("out/y0.npy"), normal(2))
    assert_same(np.load("out/y1.npy"), normal(300, 400))
    assert 'ignoring arrays that are no inputs: "labels"' in done.stderr

    save("unnamed.npz", normal(3))
    assert_same(through(Path("unnamed.npz").read_bytes(), np.float32)[0], normal(3))


@pytest.mark.parametrize("cause", ["pickled", "records", "'M8' is not supported", "save bfloat16"])
def test_an_array_that_no_tensor_can_hold_matters_only_if_it_is_used(cause):
    with zipfile.ZipFile("both.npz", "w") as archive:
        archive.writestr("odd.npy", BAD_FILES[cause])
        archive.writestr("x.npy", npy(normal(3)))
        archive.writestr("notes.txt", "words")
    result, notes = through(Path("both.npz").read_bytes(), np.float32)
    assert_same(result, normal(3))
    assert 'no inputs: "odd", "notes.txt"' in notes
    command("run", identity(np.float32), "-i", "x=both.npz")
    for given in ["both.npz", "odd=both.npz"]:
        message = command("run", identity(np.float32, ["odd"]), "-i", given, status=1).stderr
        assert '"odd.npy" in both.npz' in message and cause in message


def test_a_damaged_npz_is_refused():
    np.savez("good.npz", x=np.full(100, 1.5, np.float32))
    content = Path("good.npz").read_bytes()
    assert "damaged or cut short" in refusal(content[:-30])
    assert "damaged or cut short" in refusal(content.replace(np.float32(1.5).tobytes(), bytes(4), 1))
    with zipfile.ZipFile("other.zip", "w") as archive:
        archive.writestr("notes.txt", "words")
    assert "which is not .npy" in refusal(Path("other.zip").read_bytes())


def test_inputs_that_are_misnamed_unnamed_or_repeated():
    model = identity(np.float32, ["a", "b"])
    np.save("x.npy", normal(2))
    np.savez("typo.npz", a=normal(2), bb=normal(2))
    assert 'no input "bb"' in command("run", model, "-i", "typo.npz", status=1).stderr
    assert 'no input "c"; the model has "a", "b"' in command("run", model, "-i", "c=x.npy", status=1).stderr
    assert "say which input" in command("run", model, "-i", "x.npy", status=2).stderr
    assert "given twice" in command("run", model, "-i", "a=x.npy", "-i", "a=x.npy", status=2).stderr


def test_odd_names_work_in_options_and_stay_text():
    names = ["a", "a=b", "/scope/in:0", '"q" [1,2]', "-x", "two\nlines\033[2J\x9b"]
    model = identity(np.float32, names, [f"{name}!" for name in names])
    os.mkdir("a=é b")
    arguments = []
    for index, name in enumerate(names):
        np.save(f"a=é b/{index}.npy", np.float32([index]))
        arguments += ["-i", f"{name}=a=é b/{index}.npy", "--shape", f"{name}=1"]
    outputs = command_json("run", model, *arguments)["outputs"]
    assert [(output["name"], output["max"]) for output in outputs] == [
        (f"{n}!", i) for i, n in enumerate(names)
    ]
    for done in [
        command("run", model, *arguments),
        command("inspect", model, "--graph"),
        command("run", model, "-i", "absent=x", status=1),
    ]:
        assert r"two\x0alines\x1b[2J\xc2\x9b" in done.stdout + done.stderr
        assert not {"\033", "\x9b"} & set(done.stdout + done.stderr)


def test_output_names_cannot_leave_the_folder_or_collide():
    files = {
        "../escaped": "_._escaped.npy",
        "/a/b": "_a_b_2.npy",
        "_a_b": "_a_b.npy",
        "\\a\nb": "_a_b_3.npy",
        "..": "_..npy",
        "logits:0": "logits:0.npy",
        "é" * 200: "é" * 100 + ".npy",
    }
    nodes = [node("Constant", [], [name], value_int=index) for index, name in enumerate(files)]
    command("run", saved(from_nodes(nodes, {}, list(files))), "-o", "deep/out")
    assert os.listdir("deep") == ["out"]
    assert sorted(os.listdir("deep/out")) == sorted(files.values())
    assert [np.load(f"deep/out/{file}") for file in files.values()] == list(range(len(files)))


def test_no_output_is_written_if_one_exists():
    model = saved(from_text("g (float[1] x) => (a, b) { a = Neg(x) b = Abs(x) }"))
    os.mkdir("out")
    Path("out/b.npy").touch()
    command("run", model, "-o", "out", status=1)
    assert os.listdir("out") == ["b.npy"]


def test_sequences_are_a_file_for_each_item():
    model = saved(from_nodes([node("Identity", "x")], {"x": [normal(1)]}))
    np.save("first.npy", normal(2))
    np.save("second.npy", normal(3, 1))
    command("run", model, "-i", "x=first.npy", "-i", "x=second.npy", "-o", "out")
    assert_same(np.load("out/y.0.npy"), normal(2))
    assert_same(np.load("out/y.1.npy"), normal(3, 1))


def test_a_shorter_sequence_leaves_no_items_of_an_earlier_run():
    model = saved(from_nodes([node("Identity", "x")], {"x": [normal(1)]}))
    np.save("item.npy", normal(2))
    command("run", model, *["-i", "x=item.npy"] * 3, "-o", "out")
    Path("out/y.notes.npy").touch()
    command("run", model, "-i", "x=item.npy", "-o", "out", "--force")
    assert sorted(os.listdir("out")) == ["y.0.npy", "y.notes.npy"]


def test_files_may_override_a_default():
    text = "g (float[n] x, float[1] gain) => (y) { y = Mul(x, gain) }"
    model = saved(from_text(text, {"gain": np.float32([2])}))
    x, gain = np.float32([1, 3]), np.float32([10])
    np.save("x.npy", x)
    np.save("gain.npy", gain)
    np.savez("gain.npz", gain=gain)
    np.savez("both.npz", x=x, gain=gain)
    for files, factor in [
        ("x.npy", 2),
        ("x.npy gain=gain.npy", 10),
        ("x.npy gain.npz", 10),
        ("both.npz", 10),
    ]:
        inputs = [f"--input={file}" for file in files.split()]
        command("run", model, *inputs, "-o", "out", "--force")
        assert_same(np.load("out/y.npy"), x * factor)
        command("verify", model, *inputs)
    assert 'no data for input "x"' in command("run", model, "-i", "gain.npz", status=1).stderr


def test_a_classifiers_maps_are_keys_and_a_matrix():
    zip_map = node("ai.onnx.ml::ZipMap", "x", classlabels_strings=["cat", "dog"])
    np.save("x.npy", normal(3, 2))
    command("run", saved(from_nodes([zip_map], {"x": normal(3, 2)})), "-i", "x.npy", "-o", "out")
    assert list(np.load("out/y.keys.npy")) == ["cat", "dog"]
    assert_same(np.load("out/y.values.npy"), normal(3, 2))
