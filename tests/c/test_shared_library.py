import ctypes
import re
import subprocess
from pathlib import Path

import planish
from support.command import BUILD

ROOT = Path(__file__).parents[2]
LIBRARY = BUILD / "libplanish.so"
HEADER = (ROOT / "include/planish/planish.h").read_text()


def output_of(*arguments):
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def exported():
    return output_of(
        "nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", LIBRARY
    ).splitlines()


def test_the_example(tmp_path):
    model = ROOT / "examples/digits/digits.onnx"
    assert output_of(BUILD / "examples/classify", model, tmp_path / "engine") == "The picture shows a 7.\n"
    assert planish.inspect(tmp_path / "engine").inputs[0].shape == (1, 1, 8, 8)


def test_codes_and_the_version_agree_with_the_header():
    library = ctypes.CDLL(LIBRARY)
    library.planish_code_name.restype = library.planish_version.restype = ctypes.c_char_p
    assert library.planish_version().decode() == planish.__version__
    codes = re.findall(r"#define PLANISH_ERROR_(\w+) (\d+)", HEADER)
    for name, number in [("OK", 0), *codes, ("UNKNOWN", len(codes) + 1)]:
        assert library.planish_code_name(int(number)).decode() == name.lower()


def test_it_exports_the_c_interface_and_nothing_internal():
    symbols = exported()
    assert {name for name in symbols if "::" not in name} == set(re.findall(r"\b(planish_\w+)\(", HEADER))
    public = "".join(path.read_text() for path in (ROOT / "include/planish").glob("*.hpp"))
    words = set(re.findall(r"\w+", re.sub("//.*", "", public))) - {"Impl", "Queue"}
    for symbol in symbols:
        assert re.match(r"planish_|(\w+ (name )?for )?planish::", symbol)
        assert set(re.findall(r"planish::(?:\w+::)*(\w+)", symbol)) <= words, symbol


def test_it_exports_all_that_the_front_ends_use():
    front_ends = [
        *BUILD.glob("cli/**/*.o"),
        *BUILD.glob("server/**/*.o"),
        *BUILD.glob("python/**/native/*.o"),
    ]
    wanted = output_of("nm", "--undefined-only", "--demangle", "--just-symbols", *front_ends).splitlines()
    ours = {symbol for symbol in wanted if re.match(r"planish::(?!cli::|python::|server::)", symbol)}
    assert len(ours) > 50
    assert ours - set(exported()) == set()
