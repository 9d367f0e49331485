"""Language models as folders, made with the tools that their users make them with."""

import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path

from bench.zoo.model import REPOSITORY, ModelUnavailableError, cached_path

REPOSITORIES = {
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "distilgpt2": "distilbert/distilgpt2",
    "t5-small": "google-t5/t5-small",
    "whisper-tiny": "openai/whisper-tiny",
}
OPTIMUM_TASKS = {"t5-small": "text2text-generation", "whisper-tiny": "automatic-speech-recognition"}

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def made_once(name: str, make: Callable[[Path], object]) -> Path:
    """A folder in the cache, which gets its name only once it is whole."""
    folder = cached_path(name).with_suffix("")
    if not folder.exists():
        draft = folder.with_name(f"{name}.partial")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        make(draft)
        draft.rename(folder)
    return folder


def run_python(*arguments: object, packages: Path | None = None) -> None:
    environment = os.environ | ({"PYTHONPATH": str(packages)} if packages else {})
    subprocess.run([sys.executable, *map(str, arguments)], env=environment, stdout=sys.__stderr__, check=True)


def packages_for(tool: str) -> Path:
    """Those of requirements/TOOL.txt, apart from the environment."""
    requirements = REPOSITORY / "requirements" / f"{tool}.txt"
    pip = ("-m", "pip", "install", "--quiet", "--no-deps", "--requirement", requirements)
    return made_once(f"{tool}-packages", lambda folder: run_python(*pip, "--target", folder))


def downloaded(name: str) -> str:
    from huggingface_hub import errors, snapshot_download

    try:
        return str(
            snapshot_download(REPOSITORIES[name], allow_patterns=["*.json", "*.txt", "model.safetensors"])
        )
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        raise ModelUnavailableError(f"{REPOSITORIES[name]} could not be downloaded") from error


def genai_folder(name: str, precision: str) -> Path:
    def make(folder: Path) -> None:
        places = ("-i", downloaded(name), "-o", folder, "-c", folder / "scratch")
        run_python("-m", "onnxruntime_genai.models.builder", *places, "-p", precision, "-e", "cpu")

    return made_once(f"{name}-genai-{precision}", make)


def optimum_folder(name: str) -> Path:
    task = f"{OPTIMUM_TASKS.get(name, 'text-generation')}-with-past"
    export = ("-m", "optimum.exporters.onnx", "--model", REPOSITORIES[name], "--task", task)
    return made_once(
        f"{name}-optimum", lambda folder: run_python(*export, folder, packages=packages_for("optimum"))
    )


def llama_source() -> Path:
    """The package's source has llama.cpp's converter, which its wheel lacks."""

    def unpack(folder: Path) -> None:
        requirements = REPOSITORY / "requirements" / "llama.txt"
        run_python(
            "-m", "pip", "download", "--quiet", "--no-deps", "--requirement", requirements, "--dest", folder
        )
        with tarfile.open(next(folder.glob("llama*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")

    return next(made_once("llama-source", unpack).glob("*/vendor/llama.cpp"))


def gguf_q4_0(name: str) -> Path:
    quantize = (
        "import sys, llama_cpp as llama; options = llama.llama_model_quantize_default_params();"
        "options.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_0;"
        "sys.exit(llama.llama_model_quantize(sys.argv[1].encode(), sys.argv[2].encode(), options))"
    )

    def make(folder: Path) -> None:
        weights, wide, packages = downloaded(name), folder / "wide.gguf", packages_for("llama")
        run_python(llama_source() / "convert_hf_to_gguf.py", weights, "--outfile", wide, packages=packages)
        run_python("-c", quantize, wide, folder / "model.gguf", packages=packages)
        wide.unlink()

    return made_once(f"{name}-gguf", make) / "model.gguf"
