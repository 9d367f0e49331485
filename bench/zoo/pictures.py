"""Models as `planish.vision` meets them, and photographs as JPEG files."""

import shutil
from pathlib import Path

from bench.zoo import MODELS
from bench.zoo.language import made_once
from bench.zoo.real_inputs import ultralytics_assets

REPOSITORIES = {
    "detr": "facebook/detr-resnet-50",
    "vit": "google/vit-base-patch16-224",
    "resnet50": "timm/resnet50.a1_in1k",
}


def with_configuration(name: str) -> Path:
    """The zoo's model, with the JSON files of its repository beside it."""
    from huggingface_hub import snapshot_download

    def make(folder: Path) -> None:
        for file in Path(snapshot_download(REPOSITORIES[name], allow_patterns=["*.json"])).glob("*.json"):
            shutil.copy(file, folder)
        shutil.copy(MODELS[name].path(), folder / "model.onnx")

    return made_once(f"{name}-configured", make) / "model.onnx"


def jpeg_files() -> list[Path]:
    from skimage import data

    def make(folder: Path) -> None:
        from PIL import Image

        for name in ("astronaut", "chelsea", "coffee"):
            Image.fromarray(getattr(data, name)()).save(folder / f"{name}.jpg", quality=90)

    return sorted([*ultralytics_assets().glob("*.jpg"), *made_once("photographs", make).iterdir()])
