"""Every way to install Planish, each tried outside the checkout: `make test-install`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/dev"
DIGITS = ROOT / "examples/digits"
C_EXAMPLE = ROOT / "examples/c/classify.c"
CONSUMER = Path(__file__).parent / "consumer"
SYSTEM_LIBRARIES = {"libc", "libm", "libdl", "librt", "libpthread", "libgcc_s", "libstdc++", "libz"}
# A folder's files are included by absolute paths, so copies of the sources match only once preprocessed.
CCACHE_FOR_COPIES = {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache", "CCACHE_SLOPPINESS": "pch_defines,time_macros"}
HAS_TOOLKIT = shutil.which("nvcc") is not None
CUDA_JOB = """
import sys, planish
def loaded():
    paths = {line.split()[-1] for line in open("/proc/self/maps")}
    names = ("/libplanish_cuda", "/libcudnn", "/libcublas")
    return {path for path in paths if any(name in path for name in names)}
planish.build(sys.argv[1])
assert not loaded()
for event in planish.build(sys.argv[1], backend=["cuda", "cpu"]).fallback_events:
    assert "NVIDIA" in str(event), event
print(*loaded())
"""
PROVIDER_JOB = """
import json, sys, numpy, onnxruntime, planish
name = "PlanishExecutionProvider"
assert planish.ort.library_path().startswith(sys.prefix)
onnxruntime.register_execution_provider_library(name, planish.ort.library_path())
options = onnxruntime.SessionOptions()
options.enable_profiling = True
options.add_provider_for_devices([each for each in onnxruntime.get_ep_devices() if each.ep_name == name], {})
session = onnxruntime.InferenceSession(sys.argv[1], options, enable_fallback=False)
print(*session.run(None, {"images": numpy.load(sys.argv[2])})[0].argmax(1))
events = json.load(open(session.end_profiling()))
print(*{event["args"]["provider"] for event in events if event["cat"] == "Node"})
"""


def call(*arguments, cwd=None, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # pip would call the same compiler by Python's name for it, for which ccache has nothing.
    environment = {"CXX": "c++"} | inherited | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(arguments, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check_command(command):
    call(command, "build", DIGITS / "digits.onnx", "-o", "digits.planish")
    call(command, "run", "digits.planish", "-i", DIGITS / "images.npy", "-o", "out")
    assert (np.load("out/probabilities.npy").argmax(1) == np.load(DIGITS / "labels.npy")).all()


def check_c_example(program, **variables):
    assert call(program, DIGITS / "digits.onnx", "engine", **variables) == "The picture shows a 7.\n"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it was installed."""
    folder = tmp_path_factory.mktemp("cmake")
    call("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_command(prefix):
    check_command(prefix / "bin/planish")


def test_find_package(prefix):
    call("cmake", "-S", CONSUMER, "-B", ".", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", ".")
    for program in ("./with_planish", "./with_static"):
        assert call(program, DIGITS / "digits.onnx", DIGITS / "images.npy") == "0123456789 file_not_found\n"
    assert "libplanish" not in call("ldd", "with_static")


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(prefix, static):
    folder = next(prefix.glob("**/pkgconfig"))
    flags = call(
        "pkg-config", "--cflags", "--libs", "planish", *["--static"] * static, PKG_CONFIG_PATH=folder
    )
    if static:
        flags = flags.replace("-lplanish", "-l:libplanish.a")
    call("cc", C_EXAMPLE, "-o", "classify", *shlex.split(flags))
    check_c_example("./classify", LD_LIBRARY_PATH="" if static else folder.parent)


def test_the_deb():
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd())
    (package,) = Path().glob("*.deb")
    assert "libfmt" in call("dpkg-deb", "--field", package, "Depends")
    call("dpkg-deb", "--extract", package, "root")
    check_command("root/usr/bin/planish")
    libraries = next(Path("root").glob("**/libplanish.so")).parent
    call("cc", C_EXAMPLE, "-o", "classify", "-Iroot/usr/include", f"-L{libraries}", "-lplanish")
    check_c_example("./classify", LD_LIBRARY_PATH=libraries)


def built(kind, source, *settings):
    """By this environment's build tools: in a new one, ccache would have nothing for the extension module."""
    folder = Path(kind).absolute()
    if kind == "sdist":
        hook = "import sys, scikit_build_core.build as backend; backend.build_sdist(sys.argv[1])"
        call(sys.executable, "-c", hook, folder, cwd=source)
    else:
        # pip unpacks the sources there, which is under ccache's base folder.
        with tempfile.TemporaryDirectory(dir=BUILD.parent) as scratch:
            options = ["--no-deps", "--no-build-isolation", "--no-cache-dir", "--wheel-dir", folder]
            call(
                sys.executable,
                "-m",
                "pip",
                "wheel",
                *options,
                *settings,
                source,
                TMPDIR=scratch,
                **CCACHE_FOR_COPIES,
            )
    (result,) = folder.iterdir()
    return result


def sdist():
    archive = built("sdist", ROOT)
    with tarfile.open(archive) as content:
        assert not [name for name in content.getnames() if Path(name).parts[1] in ("build", ".venv")]
    return archive


def git_url():
    """Of the files as they are now, committed or not."""
    for name in call("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            Path("origin", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path("origin", name))
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "All"],
    ):
        call("git", *step, cwd="origin")
    return f"git+{Path('origin').absolute().as_uri()}"


def ort_headers():
    """The folder in which the checkout's own build found them, if it did."""
    found = re.search(r"^PLANISH_ORT_INCLUDE:\w+=(/.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    return found[1] if found else ""


def made_wheel():
    # The make that runs these tests would pass on its ARGS, which are for pytest.
    call("make", "wheel", cwd=ROOT, MAKEFLAGS="")
    return max(ROOT.glob("dist/*manylinux*.whl"), key=os.path.getmtime)


PYTHON_SOURCES = {
    "checkout": lambda: ROOT,
    "make": made_wheel,
    "sdist": lambda: built(
        "wheel", sdist(), "--config-settings", f"cmake.define.PLANISH_ORT_INCLUDE={ort_headers()}"
    ),
    "git": lambda: built("wheel", git_url()),
}


@pytest.mark.parametrize("source", PYTHON_SOURCES)
def test_pip(source):
    environment = Path("environment").absolute()
    python = environment / "bin/python"
    call(sys.executable, "-m", "venv", environment)
    call(python, "-m", "pip", "install", "--no-compile", PYTHON_SOURCES[source]())
    check_command(environment / "bin/planish")
    job = "import sys, numpy, planish; x = numpy.load(sys.argv[1]);"
    job += "print(*planish.load('digits.planish').run({'images': x})['probabilities'].argmax(1))"
    assert call(python, "-c", job, DIGITS / "images.npy") == "0 1 2 3 4 5 6 7 8 9\n"

    modules = list(environment.glob("lib/*/site-packages/planish/*.so"))
    found = [line.split() for line in call("ldd", *modules).splitlines() if "=>" in line]
    outside = {
        name.split(".")[0] for name, _, path, *_ in found if not Path(path).is_relative_to(environment)
    }
    assert outside <= SYSTEM_LIBRARIES
    assert len(list(environment.rglob("*planish_cuda*"))) == int(HAS_TOOLKIT)

    has_provider = bool(ort_headers())
    assert len(modules) == 1 + has_provider
    if has_provider:
        call(
            python, "-m", "pip", "install", "--no-compile", f"onnxruntime=={metadata.version('onnxruntime')}"
        )
        files = (DIGITS / "digits.onnx", DIGITS / "images.npy")
        printed = call(python, "-c", PROVIDER_JOB, *files, ORT_DISABLE_TELEMETRY=1)
        assert printed == "0 1 2 3 4 5 6 7 8 9\nPlanishExecutionProvider\n"


@pytest.mark.skipif(not HAS_TOOLKIT, reason="there is no CUDA toolkit")
def test_the_cuda_extra_brings_the_libraries_that_the_module_finds():
    environment = Path("environment").absolute()
    python = environment / "bin/python"
    call(sys.executable, "-m", "venv", environment)
    call(python, "-m", "pip", "install", "--no-compile", f"{ROOT}[cuda]")
    loaded = [
        Path(path)
        for path in call(python, "-c", CUDA_JOB, DIGITS / "digits.onnx", LD_LIBRARY_PATH="").split()
    ]
    assert {path.name.split(".")[0] for path in loaded} >= {"libplanish_cuda", "libcublasLt", "libcudnn"}
    assert all(path.is_relative_to(environment) for path in loaded)
