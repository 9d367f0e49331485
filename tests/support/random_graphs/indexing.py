"""Steps that scan, select, scatter or sample.

Each result is continuous in the step's input, and indices come from constants or from inputs of their own.
"""

import numpy as np

from .draft import need, shape_of
from .movement import any_axis


def scan(g, x):
    axis = any_axis(g, x)
    sums = g.op("CumSum", x, g.ints(axis), exclusive=g.randint(0, 1), reverse=g.randint(0, 1))
    return g.op("Div", sums, float(x.shape[axis].max()))


def top_k(g, x):
    axis = any_axis(g, x)
    count = g.randint(1, int(x.shape[axis].min()))
    values, _ = g.emit("TopK", [x, g.ints([count])], 2, axis=axis, largest=g.randint(0, 1))
    return g.value(values, x.resized(axis, count))


def gather_elements(g, x):
    axis = any_axis(g, x)
    sizes = [g.randint(1, 4) if a == axis else x.fixed(a) for a in range(x.rank)]
    least = int(x.shape[axis].min())
    indices = g.ints(g.numbers.integers(-least, least, sizes))
    return g.op("GatherElements", x, indices, shape=shape_of(*sizes), axis=axis)


def scatter(g, x):
    """Some of the leading rows, in another order."""
    need(x.rank > 0)
    least = int(x.shape[0].min())
    rows = g.sample(range(least), g.randint(1, least))
    updates = g.input(x.resized(0, len(rows)))
    reduction = {"reduction": g.choice(["none", "add", "max"])} if g.opset >= 18 else {}
    return g.op("ScatterND", x, g.ints([[row] for row in rows]), updates, shape=x.shape, **reduction)


def blocks(g, x):
    need(x.rank == 4)
    if x.fixed(1) % 4 == 0 and g.chance(0.7):
        shape = shape_of(x.shape[0], x.fixed(1) // 4, *(2 * x.shape[2:]))
        return g.op("DepthToSpace", x, shape=shape, blocksize=2, mode=g.choice(["DCR", "CRD"]))
    need((x.shape[2:] % 2 == 0).all())
    return g.op(
        "SpaceToDepth", x, shape=shape_of(x.shape[0], 4 * x.shape[1], *(x.shape[2:] // 2)), blocksize=2
    )


def lp_pool(g, x):
    need(x.rank in (3, 4) and x.shape[2:].min() >= 2)
    stride, axes = g.randint(1, 2), x.rank - 2
    shape = shape_of(*x.shape[:2], *((x.shape[2:] - 2) // stride + 1))
    return g.op("LpPool", x, shape=shape, kernel_shape=[2] * axes, strides=[stride] * axes, p=g.randint(1, 2))


def grid_sample(g, x):
    need(x.rank == 4 and g.opset >= 16)
    grid = g.input(shape_of(x.shape[0], g.randint(1, 9), g.randint(1, 20), 2))
    attributes = {"padding_mode": g.choice(["zeros", "border"]), "align_corners": g.randint(0, 1)}
    return g.op("GridSample", x, grid, shape=shape_of(*x.shape[:2], *grid.shape[1:3]), **attributes)


def embedding(g, x):
    """Adds a one-hot vector times a matrix."""
    need(x.rank > 1)
    classes = g.randint(2, 9)
    ids = g.helper("ArgMax", g.input(x.resized(-1, classes)), axis=-1)
    one_hot = g.helper("Cast", g.helper("Equal", ids, g.ints(np.arange(classes))), to=1)
    return g.op("Add", x, g.op("MatMul", one_hot, g.weights(classes, x.fixed(-1)), shape=x.shape))
