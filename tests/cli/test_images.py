"""Image files as inputs."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from support import from_nodes, node
from support.command import command, saved

PIXELS = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)
RGBA = np.dstack([PIXELS, np.random.default_rng(1).choice(np.uint8([0, 77, 255]), size=(20, 30))])
DEEP = np.random.default_rng(2).integers(65536, size=(20, 30, 4), dtype=np.uint16)
ORIENTATION = 0x112


def through(shape, *options, dtype=np.float32, file=None):
    """What an input of this shape is given for the file, which by default holds PIXELS."""
    if file is None:
        Image.fromarray(PIXELS).save(file := "a.png")
    model = saved(from_nodes([node("Identity", "x")], {"x": (dtype, shape)}))
    command("run", model, "-i", file, "-o", "out", "--force", *options)
    return np.load("out/y.npy")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (["n", 3, "h", "w"], PIXELS.transpose(2, 0, 1)[None]),
        (None, PIXELS.transpose(2, 0, 1)[None]),
        ([3, 20, 30], PIXELS.transpose(2, 0, 1)),
        ([2, "h", "w", 3], np.stack([PIXELS] * 2)),
        (["h", "w", 3], PIXELS),
    ],
)
def test_an_image_takes_the_layout_of_its_input(shape, expected):
    np.testing.assert_array_equal(through(shape), expected / np.float32(255), strict=True)
    np.testing.assert_array_equal(through(shape, dtype=np.uint8), expected, strict=True)


@pytest.mark.parametrize("shape", [[1, 1, 20, 30], ["n", 20, 30], [20, 30]])
def test_one_channel_is_grey(shape):
    grey = through(shape, "--scale", 1, "--bgr")
    assert grey.ndim == len(shape)
    np.testing.assert_allclose(grey.squeeze(), Image.fromarray(PIXELS).convert("L"), atol=1)


def test_mean_and_scale_are_in_the_order_of_the_channels():
    result = through([20, 30, 3], "--mean", "1,2,3", "--scale", "2,4,8", "--bgr")
    np.testing.assert_array_equal(result, (PIXELS[..., ::-1] - [1.0, 2, 3]) / [2, 4, 8])


@pytest.mark.parametrize(
    ("shape", "options", "size", "box"),
    [
        ([7, 11, 3], [], (11, 7), None),
        (["h", "w", 3], ["--size", "45x50"], (50, 45), None),
        (["h", "w", 3], ["--size", "8", "--crop"], (8, 8), (5, 0, 25, 20)),
    ],
)
def test_resizing_is_pillows(shape, options, size, box):
    Image.fromarray(PIXELS).save("a.jpg")
    result = through(shape, "--scale", 1, *options, file="a.jpg")
    np.testing.assert_allclose(result, Image.open("a.jpg").crop(box).resize(size, Image.BILINEAR), atol=1)


@pytest.mark.parametrize(
    ("shape", "options", "status", "cause"),
    [
        ([1, 5, 8, 8], [], 1, "which an image cannot be"),
        ([10], [], 1, "which an image cannot be"),
        ([1, 3, 8, 8], ["--size", "9"], 1, "[1,3,9,9]"),
        (None, ["--size", "100000"], 1, "limit"),
        (None, ["--mean", "1,2"], 2, "2 numbers"),
        (None, ["--scale", "0"], 2, "not 0"),
        (
            None,
            ["--mean", "0.485,0.456,0.406", "--scale", "0.229,0.224,0.225"],
            2,
            "mean 123.675,116.28,103.53 and the scale 58.395,57.12,57.375",
        ),
        (None, ["--mean", "0.5", "--scale", "1"], 2, "mean 127.5 and the scale 255"),
        (None, ["--mean", "0.5"], 2, "mean 127.5 and the scale 255"),
        (None, ["--scale", "0.25"], 2, "mean 0 and the scale 63.75"),
        (None, ["--mean", "127.5", "--scale", "0.0078125"], 2, "mean 127.5 and the scale 128"),
    ],
)
def test_an_image_that_does_not_fit_is_refused(shape, options, status, cause):
    Image.fromarray(PIXELS).save("a.png")
    model = saved(from_nodes([node("Identity", "x")], {"x": (np.float32, shape)}))
    assert cause in command("run", model, "-i", "a.png", *options, status=status).stderr


def exif_with(orientation, byte_order=">"):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[ORIENTATION] = orientation
    return exif


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def save_deep_png(levels, after_pixels=b""):
    """Pillow cannot write 16 bits in colour."""
    height, width, channels = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels)
    chunks = [chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), after_pixels, chunk(b"IEND", b"")]
    Path("deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    return "deep.png"


@pytest.mark.parametrize("file", ["a.jpg", "a.png"])
@pytest.mark.parametrize("orientation", range(10))
def test_an_image_is_turned_upright(file, orientation):
    Image.fromarray(PIXELS).save(file, exif=exif_with(orientation, "<>"[orientation % 2]))
    upright = ImageOps.exif_transpose(Image.open(file))
    np.testing.assert_array_equal(through(["h", "w", 3], dtype=np.uint8, file=file), upright)


def test_it_is_turned_before_it_is_cropped_and_resized():
    Image.fromarray(PIXELS).save("a.png", exif=exif_with(6))
    expected = (
        ImageOps.exif_transpose(Image.open("a.png")).crop((0, 10, 20, 20)).resize((8, 4), Image.BILINEAR)
    )
    np.testing.assert_allclose(through([4, 8, 3], "--crop", "--scale", 1, file="a.png"), expected, atol=1)


def test_exif_is_found_wherever_it_lies_and_damage_to_it_is_ignored():
    Image.fromarray(PIXELS).save("a.jpg", exif=exif_with(8))
    content = Path("a.jpg").read_bytes()
    xmp = b"http://ns.adobe.com/xap/1.0/\0<x/>"
    Path("a.jpg").write_bytes(content[:2] + b"\xff\xe1" + struct.pack(">H", len(xmp) + 2) + xmp + content[2:])
    assert through(None, file="a.jpg").shape == (1, 3, 30, 20)

    exif = exif_with(8).tobytes().removeprefix(b"Exif\0\0")
    assert through(None, file=save_deep_png(DEEP, chunk(b"eXIf", exif))).shape == (1, 3, 30, 20)
    assert through(None, file=save_deep_png(DEEP, chunk(b"eXIf", exif[:11]))).shape == (1, 3, 20, 30)


def test_sixteen_bits_in_one_channel_keep_their_levels():
    file, levels = save_deep_png(DEEP[..., :1]), DEEP[..., 0]
    np.testing.assert_array_equal(through([20, 30], "--scale", 1, file=file), levels)
    np.testing.assert_array_equal(through([20, 30], dtype=np.uint16, file=file), levels)
    np.testing.assert_allclose(through([20, 30], file=file), levels / 65535, rtol=1e-6)
    np.testing.assert_array_equal(through([20, 30], dtype=np.uint8, file=file), np.round(levels / 257))
    refused = command("run", "model.onnx", "-i", file, "--scale", 0.5, "--mean", 0.5, status=2)
    assert "mean 127.5" in refused.stderr

    scan = levels // 16
    Path("a.pgm").write_bytes(b"P5 30 20 4095\n" + scan.astype(">u2").tobytes())
    np.testing.assert_allclose(through([20, 30], file="a.pgm"), scan / 4095, rtol=1e-6)
    np.testing.assert_allclose(
        through([20, 30], "--mean", 40, "--scale", 200, file="a.pgm"), (scan - 40.0) / 200, rtol=1e-6
    )
    refused = command("run", "model.onnx", "-i", file, "--mean", 100, "--scale", 50, status=2)
    assert "mean 25700 and the scale 12850" in refused.stderr


def test_sixteen_bits_in_colour_are_a_finer_photograph():
    levels = DEEP[..., :3]
    file = save_deep_png(levels)
    np.testing.assert_allclose(through([20, 30, 3], file=file), levels / 65535, rtol=1e-6)
    np.testing.assert_allclose(
        through([20, 30, 3], "--mean", 120, "--scale", 60, file=file), (levels / 257 - 120) / 60, atol=1e-6
    )
    np.testing.assert_allclose(through([20, 30, 3], "--scale", 10000, file=file), levels / 10000, rtol=1e-6)
    np.testing.assert_array_equal(through([20, 30, 4], dtype=np.uint16, file=save_deep_png(DEEP)), DEEP)


TRANSPARENT = {
    "alpha": lambda: Image.fromarray(RGBA).save("a", "PNG"),
    "grey and alpha": lambda: Image.fromarray(RGBA).convert("LA").save("a", "PNG"),
    "palette": lambda: Image.fromarray(RGBA).quantize(16).save("a", "PNG"),
    "one colour": lambda: Image.fromarray(PIXELS).save("a", "PNG", transparency=tuple(PIXELS[3, 4].tolist())),
    "one grey": lambda: Image.fromarray(PIXELS[..., 0]).save("a", "PNG", transparency=int(PIXELS[3, 4, 0])),
}


@pytest.mark.parametrize("kind", TRANSPARENT)
def test_transparency_is_laid_on_white_unless_the_input_has_alpha(kind):
    TRANSPARENT[kind]()
    rgba = Image.open("a").convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba)
    np.testing.assert_allclose(through([20, 30, 3], "--scale", 1, file="a"), flat.convert("RGB"), atol=1)
    np.testing.assert_allclose(through([20, 30], "--scale", 1, file="a"), flat.convert("L"), atol=1)
    np.testing.assert_array_equal(through(["h", "w", 4], dtype=np.uint8, file="a"), rgba)


def test_an_input_with_alpha():
    opaque = through([1, 4, "h", "w"], "--bgr", dtype=np.uint8)[0].transpose(1, 2, 0)
    np.testing.assert_array_equal(opaque, np.dstack([PIXELS[..., ::-1], np.full((20, 30), 255)]))
    # The invisible green must not tint the red.
    Image.fromarray(np.uint8([[[200, 0, 0, 200], [0, 255, 0, 0]]])).save("a.png")
    assert through(["h", "w", 4], "--size", 1, dtype=np.uint8, file="a.png").tolist() == [[[200, 0, 0, 100]]]


@pytest.mark.parametrize("option", [["--size", 8], ["--mean", 100], ["--scale", 2], ["--crop"], ["--bgr"]])
def test_image_options_need_an_image(option):
    np.save("a.npy", PIXELS)
    model = saved(from_nodes([node("Identity", "x")], {"x": PIXELS}))
    assert "only to image files" in command("run", model, "-i", "a.npy", *option, status=2).stderr
    assert "only to image files" in command("bench", model, *option, status=2).stderr
