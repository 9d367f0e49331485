"""Writes a seed corpus for each fuzz target under the folder that it is given."""

import contextlib
import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import planish
from support.random_graphs import random_graph
from test_onnx_backend import node_cases

TESTS = Path(__file__).parent.parent
# These have what the node cases lack: other domains, older opsets, functions, and patterns that are fused.
LENDERS = ["ops", "passes", "backends/cpu", "formats/test_onnx_reader.py", "formats/test_onnx_functions.py"]
LENDERS += ["formats/test_nnef.py", "formats/test_epcontext.py"]
MOST_BYTES = 12_000
SEEDS_PER_TEST = 3


def node_models():
    """Each as it is, with its sizes and indices as constants, and with all its inputs as constants."""
    for case in node_cases():
        if "_expanded" in case.name and len(case.model) > 1000:
            continue
        model = onnx.load_from_string(case.model)
        given = dict(zip((value.name for value in model.graph.input), case.data_sets[0][0], strict=False))
        arrays = {name: np.asarray(value) for name, value in given.items() if hasattr(value, "dtype")}
        yield case.model
        for names in (list(arrays)[1:], list(arrays)[:1]):
            model.graph.initializer.extend(numpy_helper.from_array(arrays[name], name) for name in names)
            yield model.SerializeToString()


class Borrower:
    """A pytest plugin that keeps the first few models of each test, and cuts the test short."""

    def __init__(self):
        self.models = {}

    @pytest.fixture(autouse=True)
    def borrow(self, request, monkeypatch):
        kept = self.models.setdefault(request.node.name, [])
        real = planish._entry.open_source

        def open_source(source, *arguments):
            kept.append(source.SerializeToString() if isinstance(source, onnx.ModelProto) else source)
            if len(kept) >= 2 * SEEDS_PER_TEST:
                pytest.skip()
            return real(source, *arguments)

        monkeypatch.setattr(planish._entry, "open_source", open_source)


def borrowed_models():
    borrower = Borrower()
    pytest.main(["-q", "--tb=no", *(str(TESTS / path) for path in LENDERS)], [borrower])
    return [model for kept in borrower.models.values() for model in kept if isinstance(model, bytes)]


def flattened(archive):
    """In the form that the NNEF target takes."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}
    graph = files.pop("graph.nnef", b"")
    return graph + b"".join(f"\n#file {name}\n".encode() + content for name, content in files.items())


def nnef_files(models):
    for index, model in enumerate(models):
        with contextlib.suppress(planish.Error, tarfile.TarError):
            dialect = "khronos" if index % 4 == 0 else "tract"
            archive = model if b"ustar" in model else planish.export_nnef(model, None, dialect=dialect)
            yield archive if index % 50 == 0 else flattened(archive)


def engine_files(models):
    options = [{}, {"optimize": False}, {"precision": "fp16", "disable": "winograd", "targets": ["neon"]}]
    for index, model in enumerate(models):
        with contextlib.suppress(planish.Error):
            sizes = {value.name: [2] * len(value.shape or ()) for value in planish.inspect(model).inputs}
            engine = planish.build(model, **options[index % 3])
            yield engine.serialize_epcontext() if index % 10 == 0 else engine.serialize()
            yield planish.build(model, shapes=sizes).serialize()
    yield (TESTS / "api/stored/retired-options.planish").read_bytes()


def numpy_files():
    def written(save, *arguments, **options):
        stream = io.BytesIO()
        save(stream, *arguments, **options)
        return stream.getvalue()

    for dtype in ["?", "i1", "<u2", ">i4", "<i8", "<f2", ">f4", "<f8", ">c8", "S3", "<U2", ">U2"]:
        array = np.arange(6).astype(dtype).reshape(2, 3)
        for version, value in enumerate([array, array.T, array[0, :1].reshape(()), array[:0]]):
            yield written(np.lib.format.write_array, value, (1 + version % 3, 0))
        yield written(np.savez_compressed if dtype[0] == ">" else np.savez, a=array, b=array.T)


def requests():
    values = {
        "BOOL": [True, 0],
        "BYTES": ["a", "é"],
        "FP16": [0.5, -6e4],
        "FP32": [[1e-3], [2]],
        "INT8": [-128, 1.0],
    }
    for datatype, data in (
        values | dict.fromkeys(["UINT16", "UINT64", "INT64", "BF16", "FP64"], (0, 9))
    ).items():
        tensor = {"name": "x", "datatype": datatype, "shape": [2, 1]}
        outputs = [{"name": "y", "parameters": {"binary_data": True}}]
        yield json.dumps({"id": "1", "inputs": [tensor | {"data": data}], "outputs": outputs}).encode()
        for size in (2, 4, 8, 16):
            inputs = [tensor | {"parameters": {"binary_data_size": size}}]
            header = {"inputs": inputs, "parameters": {"binary_data_output": size == 8, "timeout": 5}}
            yield json.dumps(header).encode() + bytes(1 + size)
    yield b"""name: "m" max_batch_size: 8  # A comment
        output [{name: 'y' dims: [-1, 3]}] dynamic_batching {max_queue_delay_microseconds: 5}
        version_policy: <specific {versions: [1, 2]}>"""


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for content in files:
        if len(content) <= MOST_BYTES:
            (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


if __name__ == "__main__":
    root = Path(sys.argv[1]).absolute()
    layers = [random_graph(seed).model.SerializeToString() for seed in range(400)]
    models = sorted(
        model for model in {*node_models(), *layers, *borrowed_models()} if len(model) <= MOST_BYTES
    )
    write(root / "onnx", models)
    write(
        root / "nnef",
        nnef_files([model for i, model in enumerate(models) if i % 3 == 0 or b"ustar" in model]),
    )
    write(root / "engine", engine_files(models[::40]))
    write(root / "npy", numpy_files())
    write(root / "request", requests())
