import io

import numpy as np
import pytest
from PIL import Image

import planish
from support import assert_close, from_nodes, node, run

PICTURE = Image.fromarray(np.random.default_rng(0).integers(256, size=(13, 19, 3), dtype=np.uint8))


def sideways():
    exif = Image.Exif()
    exif[0x112] = 6
    return exif


def encode(format_name, mode="RGB", **options):
    file = io.BytesIO()
    PICTURE.convert(mode).save(file, format_name, **options)
    return file.getvalue()


def decode(file, pixel_format="RGB", **options):
    model = from_nodes([node("ImageDecoder", "x", pixel_format=pixel_format)], {"x": (np.uint8, ["n"])})
    return run(model, {"x": np.frombuffer(file, np.uint8)}, **options)["y"]


FILES = {
    "jpeg": encode("JPEG"),
    "progressive jpeg": encode("JPEG", progressive=True, subsampling=1),
    "jpeg whose orientation is not applied": encode("JPEG", exif=sideways()),
    "png whose orientation is not applied": encode("PNG", exif=sideways()),
    "png with a transparent colour": encode("PNG", "L", transparency=100),
    "grey jpeg": encode("JPEG", "L"),
    "cmyk jpeg": encode("JPEG", "CMYK"),
    "png with alpha": encode("PNG", "RGBA"),
    "png with palette": encode("PNG", "P"),
    "bmp": encode("BMP"),
    "bmp of bits": encode("BMP", "1"),
    "ppm": encode("PPM"),
    "pgm": encode("PPM", "L"),
    "pbm": encode("PPM", "1"),
    "pbm as text": b"P1 # a comment\n3 2\n101\n0 1 1",
    "pgm as text": b"P2 2 1 15 3 15",
    "ppm of 16 bits": b"P6 1 1 1023\n\x03\xff\x01\x00\x00\x00",
}


@pytest.mark.parametrize("name", FILES)
def test_pixels_are_exactly_pillows(name):
    image = Image.open(io.BytesIO(FILES[name])).convert("RGB")
    assert_close(decode(FILES[name]), np.array(image))
    assert_close(decode(FILES[name], "BGR"), np.array(image)[..., ::-1])
    assert_close(decode(FILES[name], "Grayscale"), np.array(image.convert("L"))[..., None])


@pytest.mark.parametrize("name", ["jpeg", "png with alpha", "ppm", "pbm", "bmp"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.9])
def test_a_cut_file_gives_an_empty_image(name, kept):
    assert decode(FILES[name][: int(len(FILES[name]) * kept)]).shape == (0, 0, 3)


@pytest.mark.parametrize(
    ("format_name", "named"), [("TIFF", "TIFF"), ("WEBP", "WebP"), ("JPEG2000", "JPEG 2000")]
)
def test_other_formats_are_named(format_name, named):
    with pytest.raises(planish.Error, match=f"{named} images cannot be decoded"):
        decode(encode(format_name))


def test_a_vast_image_counts_against_the_workspace():
    file = io.BytesIO()
    Image.new("1", (4000, 4000)).save(file, "PNG")
    with pytest.raises(planish.Error, match="workspace"):
        decode(file.getvalue(), workspace=1 << 20)
