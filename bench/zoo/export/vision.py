"""Image classifiers, trained where the hub has them, and a U-Net."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from torch import nn

from bench.zoo import MODELS
from bench.zoo.export import Writer
from bench.zoo.export.pytorch import NamedCall, calibrate, export

ANY_BATCH = {"images": {0: "batch"}}
ANY_SIZE = {"images": {0: "batch", 2: "height", 3: "width"}}
CALIBRATION_BATCH = 8


def double_convolution(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


class UNet(nn.Module):
    """Ronneberger, Fischer and Brox's network at half width, with padded convolutions."""

    WIDTHS = (32, 64, 128, 256, 512)
    CLASSES = 2

    def __init__(self) -> None:
        super().__init__()
        levels = list(pairwise(self.WIDTHS))
        self.stem = double_convolution(3, self.WIDTHS[0])
        self.down = nn.ModuleList(double_convolution(narrow, wide) for narrow, wide in levels)
        levels.reverse()
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, stride=2) for narrow, wide in levels)
        self.merge = nn.ModuleList(double_convolution(wide, narrow) for narrow, wide in levels)
        self.head = nn.Conv2d(self.WIDTHS[0], self.CLASSES, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.stem(images)
        skipped = []
        for down in self.down:
            skipped.append(features)
            features = down(nn.functional.max_pool2d(features, 2))
        for up, merge in zip(self.up, self.merge, strict=True):
            features = merge(torch.cat([skipped.pop(), up(features)], dim=1))
        return self.head(features)


def write_resnet(name: str, path: Path, dynamo: bool = False) -> None:
    network = timm.create_model(f"{name}.a1_in1k", pretrained=True)
    export(network, path, MODELS[name].inputs(batch=2), ANY_SIZE, ["logits"], dynamo)


def write_vit(path: Path, dynamo: bool = False) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    network = NamedCall(model, ["pixel_values"], ["logits"])
    export(network, path, MODELS["vit"].inputs(batch=2), ANY_BATCH, ["logits"], dynamo)


def write_dinov2(path: Path) -> None:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    outputs = ["last_hidden_state", "pooler_output"]
    network = NamedCall(model, ["pixel_values"], outputs)
    export(network, path, MODELS["dinov2-small"].inputs(batch=2), ANY_BATCH, outputs)


def write_timm(name: str, path: Path) -> None:
    network = timm.create_model(name, pretrained=True)
    export(network, path, MODELS["resnet18"].inputs(batch=2), ANY_BATCH, ["logits"])


def write_untrained(architecture: str, path: Path, **options: float) -> None:
    example = MODELS["resnet18"].inputs(seed=1, batch=CALIBRATION_BATCH)
    network = calibrate(torchvision.models.get_model(architecture, **options), example["images"])
    export(network, path, example, ANY_BATCH, ["logits"])


def write_unet(path: Path) -> None:
    example = MODELS["unet"].inputs(seed=1, batch=2)
    export(calibrate(UNet(), example["images"]), path, example, ANY_SIZE, ["logits"])


WRITERS: dict[str, Writer] = {
    "resnet50": partial(write_resnet, "resnet50"),
    "resnet18": partial(write_resnet, "resnet18"),
    "resnet18-dynamo": partial(write_resnet, "resnet18", dynamo=True),
    "mobilenetv2": partial(write_untrained, "mobilenet_v2"),
    "efficientnet-b0": partial(write_untrained, "efficientnet_b0"),
    "mobilenetv3-trained": partial(write_timm, "mobilenetv3_large_100.ra_in1k"),
    "efficientnet-b0-trained": partial(write_timm, "efficientnet_b0.ra_in1k"),
    "dinov2-small": write_dinov2,
    "vit": write_vit,
    "vit-dynamo": partial(write_vit, dynamo=True),
    "unet": write_unet,
    "densenet121": partial(write_untrained, "densenet121"),
    # At its initial scale of 1e-6, no block would affect the output.
    "convnext-tiny": partial(write_untrained, "convnext_tiny", layer_scale=0.5),
    "regnet-y": partial(write_untrained, "regnet_y_1_6gf"),
    "googlenet": partial(write_untrained, "googlenet", aux_logits=False, init_weights=False),
    "swin-tiny": partial(write_untrained, "swin_t"),
    "resnext50": partial(write_untrained, "resnext50_32x4d"),
    "inception-v3": partial(write_untrained, "inception_v3", aux_logits=False, init_weights=False),
    "mnasnet": partial(write_untrained, "mnasnet1_0"),
    "maxvit-tiny": partial(write_untrained, "maxvit_t"),
}
