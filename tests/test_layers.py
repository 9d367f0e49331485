"""Which folder may include which, as docs/architecture.md lays them out."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FRAME = [f"src/{name}" for name in ("base", "graph", "ops", "passes", "formats", "runtime")]
BACKENDS = [f"src/backends/{name}" for name in ("cpu", "cuda", "onnxruntime")]
# What each part may include besides itself and the public headers.
MAY_USE = {
    "include": [],
    **{part: FRAME[:i] for i, part in enumerate(FRAME)},
    **dict.fromkeys(BACKENDS, FRAME),
    "src/backends": FRAME,
    "src/compiler": [*FRAME, "src/backends"],
    "src/api": [*FRAME, "src/backends", "src/compiler"],
    "src/tools": [*FRAME, "src/backends", "src/compiler", "src/api"],
    "src/vision": [*FRAME, "src/compiler", "src/tools/inputs"],
    "src/agents": [],
    "src/generation": [],
    "src/c": ["src/base/fail.hpp", "src/base/function_ref.hpp", "src/agents/turn.hpp"],
    "server": [],
    "cli": ["server/server.hpp"],
    "python": ["cli/program.hpp", "cli/precision_report.hpp"],
    # It converts ONNX Runtime's graph to ours, as the reader of a format does.
    "ort-provider": [*FRAME, "src/compiler/network_impl.hpp"],
}
# Where a quoted header is looked for, after the folder of the file that names it.
INCLUDE_PATH = ["include", "src", "cli", "."]
SYSTEM_FOLDERS = [ROOT / "src/base/os", ROOT / "cli/os"]
# Headers named as C names them, which are not the operating system's.
LIBRARIES = re.compile(
    r"(sanitizer|fmt|hwy|libexif|re2|stb|nanobind|numpy)/.*"
    r"|(archive|cublas|cuda_|cudnn|mma|jerror|jpeglib|onnxruntime_|utf8proc|xxh|std(def|int|bool)|\w+intrin)\w*\.h"
)


def includes(part, opening):
    for path in sorted((ROOT / part).rglob("*")):
        if path.suffix in {".h", ".hpp", ".cpp", ".cu", ".cuh"}:
            for header in re.findall(rf'^\s*#\s*include {opening}([^">]+)', path.read_text(), re.MULTILINE):
                yield path, header


def test_every_folder_has_its_place():
    folders = {*ROOT.glob("src/*/"), *ROOT.glob("src/backends/*/")}
    assert folders == {ROOT / part for part in MAY_USE if part.startswith("src/")}


@pytest.mark.parametrize("part", MAY_USE)
def test_a_part_includes_only_what_lies_above_it(part):
    allowed = [ROOT / place for place in ("include", part, *MAY_USE[part])]
    breaches = []
    for path, header in includes(part, '"'):
        places = [folder / header for folder in (path.parent, *(ROOT / name for name in INCLUDE_PATH))]
        found = next((place.resolve() for place in places if place.exists()), None)
        if found is None or not any(found.is_relative_to(place.resolve()) for place in allowed):
            breaches.append(f"{path.relative_to(ROOT)}: {header}")
    assert breaches == []


def test_the_public_classes_stay_thin():
    assert len(list(ROOT.glob("src/api/*"))) <= 30


def test_the_runtime_names_no_device_of_its_own():
    assert [
        path.name for path in ROOT.glob("src/runtime/**/*.?pp") if "Device::cuda" in path.read_text()
    ] == []


def test_only_two_folders_speak_to_the_operating_system():
    found = [
        f"{path.relative_to(ROOT)}: {header}"
        for part in MAY_USE
        for path, header in includes(part, "<")
        if header.endswith(".h") and path.parent not in SYSTEM_FOLDERS and not LIBRARIES.fullmatch(header)
    ]
    assert found == []


def test_what_msvc_lacks_has_a_portable_form():
    extensions = re.compile(r"__builtin_|__attribute__|__int128|\[\[gnu::|#pragma (GCC|clang)")
    found = []
    for path in (*ROOT.glob("src/**/*.?pp"), *ROOT.glob("cli/**/*.?pp"), *ROOT.glob("server/*.?pp")):
        if path.is_relative_to(ROOT / "src/backends/cuda/kernels"):
            continue  # They belong to the CUDA module, which is not built for Windows.
        text = path.read_text()
        is_unguarded = re.search(r"\basm\b", text) and "PLANISH_GNU_EXTENSIONS" not in text
        if is_unguarded or extensions.search(text):
            found.append(str(path.relative_to(ROOT)))
    assert found == ["src/base/compiler.hpp"]
