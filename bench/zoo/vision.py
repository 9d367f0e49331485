"""Image classifiers and a U-Net. A name ending in -dynamo comes from PyTorch's newer exporter."""

from functools import partial

import numpy as np

from bench.zoo.model import UNTRAINED_TOLERANCE, Model, Tensors, batches, normal


def images(rng: np.random.Generator, batch: int = 1, height: int = 224, width: int = 224) -> Tensors:
    """Normalised noise whose amplitude falls with frequency, as a photograph's does."""
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    frequency[0, 0] = np.inf
    spectrum = np.fft.rfft2(normal(rng, batch, 3, height, width)) / frequency
    pixels = np.fft.irfft2(spectrum, s=(height, width))
    return {"images": (pixels / pixels.std()).astype(np.float32)}


IMAGE_SIZES = [*batches(1, 3), {"height": 97, "width": 161}, {"batch": 2, "height": 320, "width": 256}]

MODELS = [
    Model("resnet18", images, IMAGE_SIZES),
    Model("resnet18-dynamo", images, IMAGE_SIZES),
    Model("resnet50", images, IMAGE_SIZES),
    Model("mobilenetv2", images, batches(1, 2, 7), UNTRAINED_TOLERANCE),
    Model("efficientnet-b0", images, batches(1, 3), UNTRAINED_TOLERANCE),
    Model("mobilenetv3-trained", images, batches(1, 2)),
    Model("efficientnet-b0-trained", images, batches(1, 2)),
    Model("dinov2-small", images, batches(1, 2)),
    Model("vit", images, batches(1, 2)),
    Model("vit-dynamo", images, batches(1, 2)),
    Model(
        "unet",
        partial(images, height=256, width=256),
        [{}, {"batch": 2, "height": 64, "width": 112}],
        UNTRAINED_TOLERANCE,
    ),
    Model("densenet121", images, batches(1, 2), UNTRAINED_TOLERANCE),
    Model("convnext-tiny", images, batches(1, 2), UNTRAINED_TOLERANCE),
    Model("regnet-y", images, batches(1, 2), UNTRAINED_TOLERANCE),
    Model("googlenet", images, batches(1, 2), UNTRAINED_TOLERANCE),
    Model("swin-tiny", images, batches(1, 2), UNTRAINED_TOLERANCE),
    Model("resnext50", images, batches(1, 2), UNTRAINED_TOLERANCE),
    Model("inception-v3", images, batches(1, 2), UNTRAINED_TOLERANCE),
    Model("mnasnet", images, batches(1, 2), UNTRAINED_TOLERANCE),
    Model("maxvit-tiny", images, batches(1, 2), UNTRAINED_TOLERANCE),
]
