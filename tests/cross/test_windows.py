import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import planish
from support import from_text
from support.command import saved

ROOT = Path(__file__).parents[2]


def test_the_cpp_and_c_tests(windows):
    windows.run("tests/planish_tests", "--gtest_brief=1", timeout=600)


@pytest.mark.parametrize("isa", ["avx2", "portable"])
def test_thoroughly_the_kernels_of(windows, isa):
    windows.run(
        "tests/planish_tests",
        "--gtest_brief=1",
        "--gtest_filter=FastKernels.*",
        environment={"PLANISH_ISA": isa},
        timeout=600,
    )


def test_a_program_ends_while_the_pool_is_awake(windows):
    digits = ROOT / "examples/digits"
    for _ in range(50):
        windows.run("tests/consumer", digits / "digits.onnx", digits / "images.npy", timeout=20)


def test_it_finds_the_same_instruction_set(windows):
    model = saved(from_text("g (float[2] x) => (y) { y = Neg(x) }"))
    windows.command("build", model, "-o", "engine")
    assert planish.load("engine", rebuild=False).target == planish.build(model).target


def test_outputs_get_files_that_it_can_hold(windows):
    names = ["y", "Y", "y:0", "NUL"]
    body = " ".join(f'"{name}" = Mul(x, k{i})' for i, name in enumerate(names))
    outputs = ", ".join(f'"{name}"' for name in names)
    saved(from_text(f"g (float x) => ({outputs}) {{ {body} }}", {f"k{i}": np.float32(i) for i in range(4)}))
    np.save("x.npy", np.float32(1))
    windows.command("run", "model.onnx", "-i", "x.npy", "-o", "out")
    assert {path.stem: np.load(path) for path in Path("out").iterdir()} == {
        "y": 0,
        "Y_2": 1,
        "y_0": 2,
        "_NUL": 3,
    }


def test_the_zip_is_all_that_a_game_needs(windows, tmp_path):
    stem = f"planish-{planish.__version__}-win64"
    zipfile.ZipFile(ROOT / "dist" / f"{stem}.zip").extractall()
    folder = tmp_path / stem
    assert (folder / "share/doc/planish/licenses/highway.txt").exists()
    headers = subprocess.check_output(
        ["x86_64-w64-mingw32-objdump", "-p", folder / "bin/planish.dll"], text=True
    )
    assert set(re.findall(r"DLL Name: (\w+)", headers)) == {"ADVAPI32", "KERNEL32", "msvcrt"}

    digits = ROOT / "examples/digits"
    for compiler, source, argument, said in [
        (["gcc-posix"], "examples/c/classify.c", "engine", "shows a 7"),
        (
            ["g++-posix", "-std=c++20"],
            "tests/install/consumer/main.cpp",
            digits / "images.npy",
            "file_not_found",
        ),
    ]:
        line = [
            f"x86_64-w64-mingw32-{compiler[0]}",
            *compiler[1:],
            ROOT / source,
            f"-I{folder}/include",
            "-static",
        ]
        subprocess.run([*line, folder / "lib/planish.lib", "-o", folder / "bin/game.exe"], check=True)
        assert said in windows.run(folder / "bin/game", digits / "digits.onnx", argument)


def test_no_vector_move_needs_an_aligned_stack(windows):
    listing = subprocess.check_output(
        ["x86_64-w64-mingw32-objdump", "-d", windows.build / "planish.dll"], text=True
    )
    assert "%zmm" in listing
    assert re.findall(r"vmov(?:ap[sd]|dqa).*%[yz]mm.*", listing) == []


def test_nothing_waits_on_an_atomic(windows):
    """This C++ library's atomics, latches and semaphores can sleep through their notification."""
    symbols = subprocess.check_output(
        ["x86_64-w64-mingw32-nm", windows.build / "tests/planish_tests.exe"], text=True
    )
    assert "condition_variable" in symbols
    assert re.findall(r"\w*__atomic_wait_address\w*", symbols) == []
