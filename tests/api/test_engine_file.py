import ctypes
import struct

import numpy as np
import onnx
import pytest

import planish
from support import assert_close, from_nodes, from_text, node, normal
from support.command import command

W = normal(3, 5)
DENSE = from_text("g (float[batch,3] x) => (y) { h = MatMul(x, w)  y = Relu(h) }", {"w": W})
X = {"x": normal(2, 3)}
Y = {"y": np.maximum(X["x"] @ W, 0)}


def sections(content):
    """The offset and size of each, read as docs/engine-file.md says."""
    magic, version, _, _, count = struct.unpack_from("<8sIIQI", content)
    assert (magic, version) == (b"PLANISH\0", 1)
    found, at = {}, 28
    for _ in range(count):
        offset, size, _, length = struct.unpack_from("<QQQI", content, at)
        found[content[at + 28 : at + 28 + length].decode()] = (offset, size)
        at += 28 + length
    return found


def targets_in(content):
    return [name.split("/")[-1] for name in sections(content) if name.startswith("compiled/")]


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def other_target():
    return "avx2" if planish.build(DENSE).target == "neon" else "neon"


@pytest.mark.parametrize("mmap", [False, True])
def test_a_saved_engine_loads_as_it_was(tmp_path, mmap, optimize):
    path = tmp_path / "modèle one.bin"
    built = planish.build(DENSE, optimize=optimize)
    built.save(path)
    content = path.read_bytes()
    assert content == built.serialize() == planish.build(DENSE, optimize=optimize).serialize()
    assert all(offset % 64 == 0 for offset, _ in sections(content).values())
    with path.open("rb") as stream:
        for source in (path, content, stream):
            loaded = planish.load(source, mmap=mmap, rebuild=False)
            assert (loaded.inputs, loaded.outputs, loaded.rebuilt) == (built.inputs, built.outputs, False)
            assert_close(loaded.run(X), Y)
            assert loaded.serialize() == content


def test_subgraphs_strings_and_origins_survive(optimize):
    text = """g (bool c, float[n] x, float[m] z) => (y, words) {
        words = Identity(table)
        y = If<then_branch = a () => (p) { p = Mul(x, k) },
               else_branch = b () => (q) { q = Add(x, z) }>(c) }"""
    table = np.array(["é", ""], object)
    built = planish.build(from_text(text, {"k": np.float32(3), "table": table}), optimize=optimize)
    loaded = planish.load(built.serialize(), rebuild=False)
    inputs = {"x": normal(2), "z": normal(3)}
    assert_close(loaded.run(inputs | {"c": True}), {"y": 3 * normal(2), "words": table})
    with pytest.raises(planish.Error) as caught:
        loaded.run(inputs | {"c": False})
    (problem,) = caught.value.diagnostics
    assert (problem.op, problem.node_index, len(problem.path)) == ("Add", 0, 1)


def test_a_shared_tensor_is_stored_once():
    weights = normal(10_000)
    text = "g (float[10000] x) => (a, b) { r = Reshape(w, shape)  a = Add(x, w)  b = Mul(x, r) }"
    content = planish.build(from_text(text, {"w": weights, "shape": [1, -1]}), optimize=False).serialize()
    assert content.count(weights.tobytes()) == 2  # In the source, and in the compiled section.


def test_an_engine_holds_its_external_data(tmp_path):
    model = onnx.load_from_string(DENSE.SerializeToString())
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    content = planish.build(tmp_path / "m.onnx", targets=[other_target()]).serialize()
    (tmp_path / "m.data").unlink()
    assert_close(planish.load(content).run(X), Y)


def test_an_engine_for_another_machine_rebuilds_itself(tmp_path, caplog):
    built = planish.build(DENSE, dims={"batch": 2}, targets=[other_target()])
    assert_close(built.run(X), Y)
    path = tmp_path / "engine"
    built.save(path)
    assert targets_in(path.read_bytes()) == [other_target()]
    with pytest.raises(planish.Error) as caught:
        planish.load(path, rebuild=False)
    assert caught.value.code == "incompatible_engine"

    loaded = planish.load(path)
    assert loaded.rebuilt
    assert f"{path} was compiled for another machine" in caplog.text
    assert path.read_bytes() == built.serialize()
    assert loaded.inputs[0].shape == (2, 3)
    assert_close(loaded.run(X), Y)

    loaded.save(path)
    assert targets_in(path.read_bytes()) == [other_target(), loaded.target]
    assert not planish.load(path).rebuilt


def test_one_file_serves_several_targets():
    targets = [other_target(), planish.build(DENSE).target]
    content = planish.build(DENSE, targets=targets).serialize()
    assert targets_in(content) == targets
    assert_close(planish.load(content, rebuild=False).run(X), Y)


def test_an_engine_is_a_source_like_any_other():
    content = planish.build(DENSE, dims={"batch": 2}).serialize()
    info = planish.inspect(content)
    assert (info.format, info.file_bytes, info.inputs[0].shape) == ("engine", len(content), (2, 3))
    assert [each.op for each in planish.parse(content).nodes] == ["MatMul", "Relu"]
    assert planish.build(content, dims={"batch": 7}).inputs[0].shape == (7, 3)
    assert_close(planish.load(DENSE).run(X), Y)


def test_a_changed_network_is_saved_as_it_is():
    network = planish.parse(DENSE).select_outputs(["h"])
    content = planish.build(network, targets=[other_target()]).serialize()
    assert_close(planish.load(content).run(X), {"h": X["x"] @ W})


@pytest.mark.parametrize("mmap", [False, True])
def test_damage_is_refused_by_name_or_is_harmless(tmp_path, mmap):
    content = planish.build(DENSE).serialize()
    read = [span for name, span in sections(content).items() if not name.startswith("source/")]
    path = tmp_path / "engine"
    for at in range(8, len(content), 7):
        path.write_bytes(flipped(content, at))
        try:
            assert_close(planish.load(path, mmap=mmap, rebuild=False).run(X), Y)
            assert not any(offset <= at < offset + size for offset, size in read)
        except planish.Error as error:
            assert error.code in ("damaged_engine", "truncated_file", "incompatible_engine")
            assert str(path) in str(error)


def test_compiled_sections_can_be_ignored_and_are_not_passed_on(tmp_path, caplog):
    honest = planish.build(DENSE).serialize()
    offset, _ = next(place for name, place in sections(honest).items() if name.startswith("compiled/"))
    (tmp_path / "engine").write_bytes(flipped(honest, offset))
    engine = planish.load(tmp_path / "engine", use_compiled=False)
    assert engine.rebuilt and not caplog.records
    assert_close(engine.run(X), Y)
    assert engine.serialize() == honest
    command("run", tmp_path / "engine", status=1)
    command("run", tmp_path / "engine", "--ignore-compiled")
    with pytest.raises(ValueError, match="has to be rebuilt"):
        planish.load(honest, use_compiled=False, rebuild=False)


def test_a_file_that_is_not_trusted_cannot_raise_its_workspace():
    greedy = from_text("g (int64[1] n) => (y) { a = ConstantOfShape(n)  y = CumSum(a, zero) }", {"zero": 0})
    engine = planish.load(planish.build(greedy, workspace=1 << 60).serialize(), use_compiled=False)
    with pytest.raises(planish.Error) as caught:
        engine.run({"n": np.array([1 << 46])})
    assert caught.value.code == "workspace_exceeded"


@pytest.mark.parametrize("number", [b"4.44444e19", b"-429496729"])
def test_a_forged_workspace_must_be_a_size(number):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype, xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]
    content = bytearray(planish.build(DENSE).serialize().replace(b"4294967296", number))
    table = (24, struct.unpack_from("<I", content, 12)[0])
    # The checksums of the first section and of the table.
    for at, (offset, size) in ((44, sections(content)["options"]), (16, table)):
        struct.pack_into("<Q", content, at, xxh3(bytes(content[offset : offset + size]), size))
    with pytest.raises(planish.Error, match="its options cannot be read"):
        planish.load(bytes(content), use_compiled=False)


def test_a_damaged_source_is_found_when_it_is_needed():
    content = planish.build(DENSE).serialize()
    offset = next(offset for name, (offset, _) in sections(content).items() if name.startswith("source/"))
    damaged = flipped(content, offset + 20)
    for use in (planish.parse, lambda source: planish.load(source).serialize()):
        with pytest.raises(planish.Error) as caught:
            use(damaged)
        assert caught.value.code == "damaged_engine"


def test_a_file_cut_short_says_so():
    content = planish.build(DENSE).serialize()
    for size in (8, 20, 40, len(content) // 2, len(content) - 1):
        with pytest.raises(planish.Error) as caught:
            planish.load(content[:size])
        assert caught.value.code == "truncated_file"


def test_a_loaded_engine_outlasts_its_file(tmp_path):
    path = tmp_path / "engine"
    planish.build(DENSE).save(path)
    content = path.read_bytes()
    replaced, mapped = planish.load(path), planish.load(path, mmap=True)
    planish.build(from_nodes([node("Neg", "x")], X)).save(path)
    assert replaced.serialize() == content
    assert_close(mapped.run(X), Y)

    path.write_bytes(content)
    overwritten = planish.load(path)
    path.write_bytes(b"something else")
    assert_close(overwritten.run(X), Y)
    with pytest.raises(planish.Error, match="saved from its file"):
        overwritten.save(tmp_path / "copy")
    assert list(tmp_path.iterdir()) == [path]


def test_save_can_spare_an_existing_file(tmp_path):
    path = tmp_path / "engine"
    path.write_text("precious")
    with pytest.raises(FileExistsError):
        planish.build(DENSE).save(path, overwrite=False)
    assert path.read_text() == "precious"
