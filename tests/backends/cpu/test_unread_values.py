"""An output must not move because of a value that it does not read, however large or wrong that is."""

import numpy as np
import pytest

import planish
from support import from_nodes, node, normal

BAD_VALUES = [np.nan, np.inf, 300, 3000, -9999, 1e6, 1e20, -3.4028235e38]

# The input's shape, the weights' shape, Conv's attributes, and the kernel that is to run.
LAYERS = {
    "F(4,3)": ((2, 32, 22, 23), (80, 32, 3, 3), {"pads": [1] * 4}, "F(4,3)"),
    "deep": ((1, 256, 26, 26), (32, 256, 3, 3), {}, "F(4,3)"),
    "F(2,3)": ((1, 128, 6, 6), (144, 128, 3, 3), {"pads": [1] * 4}, "F(2,3)"),
    "groups of 24": ((1, 96, 18, 17), (96, 24, 3, 3), {"pads": [1] * 4, "group": 4}, "F(4,3)"),
    "groups of 32": ((1, 96, 18, 17), (96, 32, 3, 3), {"pads": [1] * 4, "group": 3}, "F(4,3)"),
    **{
        f"causal {taps} by {step}": (
            (2, 64, 150),
            (80, 64, taps),
            {"pads": [(taps - 1) * step, 0], "dilations": [step]},
            "1-D winograd",
        )
        for taps, step in [(3, 1), (4, 1), (5, 2), (7, 3), (11, 1)]
    },
}


def scaled_weights(shape):
    return normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)


def convolution(x, weights, op="Conv", **attributes):
    return from_nodes([node(op, "x w", **attributes)], {"x": x}, "y", {"w": weights})


def kernels_of(engine, x):
    return [step.kernel for step in planish.profile(engine, {"x": x}, runs=1).steps]


def bad_places(shape):
    """A pixel, one channel of it, a region, one channel of that, and everything but a corner."""
    pixel = tuple(size // 2 for size in shape[2:])
    region = tuple(slice(size // 3, None) for size in shape[2:])
    most = tuple(slice(3, None) for _ in shape[2:])
    every = slice(None)
    return [(0, every, *pixel), (0, 0, *pixel), (0, every, *region), (0, 5, *region), (0, every, *most)]


def assert_only_readers_move(model, readers_model, x, usual_size=1, tolerance=1e-3, **options):
    """`readers_model` is `model` with 1 for each weight that counts."""
    engine, direct = planish.build(model, **options), planish.build(model, disable=["winograd"])
    reach = planish.build(readers_model, optimize=False)
    clean = engine.run({"x": x})["y"]
    for place in bad_places(x.shape):
        marks = np.zeros_like(x)
        marks[place] = 1
        reads = reach.run({"x": marks})["y"] > 0
        for value in BAD_VALUES:
            spoilt = x.copy()
            spoilt[place] = value
            y, expected = (runner.run({"x": spoilt})["y"] for runner in (engine, direct))
            # Zero times NaN or an infinity is NaN in the direct method too.
            spared = ~reads & np.isfinite(expected)
            assert (abs(y - clean) < tolerance * usual_size)[spared].all(), (place, value)
            np.testing.assert_array_equal(y[1:], clean[1:])
            if abs(value) < 1e30:
                assert np.isfinite(y).all()
                assert abs(y - expected).max() < tolerance / 10 * abs(expected).max()
            elif not np.isfinite(value) and not options:
                np.testing.assert_array_equal(y[reads], expected[reads])


@pytest.mark.parametrize("name", LAYERS)
def test_winograd(name):
    x_shape, weights_shape, attributes, kernel = LAYERS[name]
    x, weights = normal(*x_shape), scaled_weights(weights_shape)
    model = convolution(x, weights, **attributes)
    assert any(kernel in name for name in kernels_of(planish.build(model), x))
    assert_only_readers_move(model, convolution(x, np.ones_like(weights), **attributes), x)


@pytest.mark.parametrize("name", ["F(4,3)", "F(2,3)", "causal 5 by 2"])
def test_winograd_with_a_masked_kernel(name):
    x_shape, weights_shape, attributes, _ = LAYERS[name]
    x, weights = normal(*x_shape), scaled_weights(weights_shape)
    taps = weights.reshape(*weights_shape[:2], -1)
    taps[..., taps.shape[-1] // 2 :] = 0
    readers = convolution(x, np.float32(weights != 0), **attributes)
    assert_only_readers_move(convolution(x, weights, **attributes), readers, x)


def test_winograd_with_channels_of_many_scales():
    x_shape, weights_shape, attributes, _ = LAYERS["F(4,3)"]
    input_scales = np.float32([1, 1e5] * 16).reshape(-1, 1, 1)
    output_scales = np.float32([1e-4, 1, 1e4, 1] * 20).reshape(-1, 1, 1)
    x = normal(*x_shape) * input_scales
    weights = scaled_weights(weights_shape) / input_scales * output_scales[..., None]
    readers = convolution(x, np.ones_like(weights), **attributes)
    assert_only_readers_move(convolution(x, weights, **attributes), readers, x, output_scales)


def test_winograd_beside_zeros():
    x_shape, weights_shape, attributes, _ = LAYERS["F(4,3)"]
    x, weights = np.zeros(x_shape, np.float32), scaled_weights(weights_shape)
    readers = convolution(x, np.ones_like(weights), **attributes)
    assert_only_readers_move(convolution(x, weights, **attributes), readers, x, usual_size=1e-30)


@pytest.mark.parametrize("name", ["F(4,3)", "F(2,3)", "groups of 24", "causal 7 by 3"])
def test_winograd_at_fp16_precision(name):
    x_shape, weights_shape, attributes, _ = LAYERS[name]
    x, weights = normal(*x_shape), scaled_weights(weights_shape)
    readers = convolution(x, np.ones_like(weights), **attributes)
    # Only F(2,3) rounds its weights, and that alone costs about 1e-3.
    tolerance = 1e-2 if name == "F(2,3)" else 1e-3
    model = convolution(x, weights, **attributes)
    assert_only_readers_move(model, readers, x, tolerance=tolerance, precision="fp16")


@pytest.mark.parametrize(("kernel", "strides"), [((3, 3), (2, 2)), ((5, 4), (3, 2)), ((7,), (4,))])
def test_transposed_convolution(kernel, strides):
    x, weights = normal(2, 16, *[9] * len(kernel)), scaled_weights((16, 8, *kernel))
    model, readers = (
        convolution(x, w, "ConvTranspose", strides=strides) for w in (weights, np.ones_like(weights))
    )
    assert_only_readers_move(model, readers, x)
    x[(0, 0, *[4] * len(kernel))] = np.nan
    assert np.isnan(planish.build(model).run({"x": x})["y"]).sum() == 8 * np.prod(kernel)
