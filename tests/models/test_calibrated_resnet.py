"""Calibration of trained networks, on the photographs that scikit-image and scikit-learn ship."""

import numpy as np
import onnx
import pytest
import skimage.data
from PIL import Image
from sklearn.datasets import load_sample_images

import planish
from bench import runtimes
from bench.agreement import distance
from bench.peer_quantizer import quantize_static
from bench.zoo import MODELS

IMAGENET_MEAN = np.float32([123.675, 116.28, 103.53])
IMAGENET_SCALE = np.float32([58.395, 57.12, 57.375])


def views(photographs):
    """Each one whole, and its four corners."""
    for pixels in photographs:
        height, width = (2 * size // 3 for size in pixels.shape[:2])
        rows, columns = (slice(height), slice(-height, None)), (slice(width), slice(-width, None))
        for part in (pixels, *(pixels[down, across] for down in rows for across in columns)):
            image = np.asarray(Image.fromarray(part).resize((224, 224), Image.BILINEAR))
            yield {
                "images": np.ascontiguousarray(
                    ((image - IMAGENET_MEAN) / IMAGENET_SCALE).transpose(2, 0, 1)[None]
                )
            }


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_it_is_no_further_from_fp32_than_onnx_runtimes_quantiser(name, tmp_path):
    data = skimage.data
    samples = list(
        views([data.astronaut(), data.coffee(), data.stereo_motorcycle()[0], load_sample_images().images[1]])
    )
    held_out = list(views([data.chelsea(), data.rocket(), load_sample_images().images[0]]))
    source, ours, theirs = MODELS[name].path(), tmp_path / "ours.onnx", tmp_path / "theirs.onnx"
    planish.quantize(source, samples, ours, layer_samples=0)
    onnx.checker.check_model(ours, full_check=True)
    quantize_static(source, samples, theirs)

    def logits(path):
        run = runtimes.exact_onnxruntime(path)
        return np.concatenate([run(inputs)["logits"] for inputs in held_out])

    fp32 = logits(source)
    our_error, their_error = distance(logits(ours), fp32), distance(logits(theirs), fp32)
    print(f"{name}: {our_error:.2%} from fp32; by ONNX Runtime's quantiser, {their_error:.2%}")
    assert 0 < our_error <= their_error
