"""Running and writing NNEF with Planish, tract and Khronos' package.

NNEF changes names but not their order, so inputs and outputs are lists.
"""

import nnef
import tract

import planish


def run_in_order(source, arrays):
    engine = planish.build(source)
    inputs = {info.name: array for info, array in zip(engine.inputs, arrays, strict=True)}
    return list(engine.run(inputs).values())


def tract_runner(path):
    runnable = tract.nnef().load(path).into_runnable()
    return lambda arrays: [tensor.to_numpy() for tensor in runnable.run(list(arrays))]


def run_khronos(folder, arrays, lowered=()):
    """Parses, checks shapes and runs. `lowered` names standard fragments that the executor lacks."""
    nnef.infer_shapes(nnef.load_graph(str(folder)))
    with nnef.Session(str(folder), lowered=["nearest_upsample", *lowered]) as session:
        return list(session(*arrays))


def write_with_tract(original, path):
    writer = tract.nnef().with_onnx().with_tract_transformers()
    writer.write_model_to_tar(tract.onnx().load(original).into_model(), path)
    return path
