"""These need no Rust compiler; `make test-rust` runs the crate's own tests."""

import re
import runpy
from pathlib import Path

import planish

ROOT = Path(__file__).parents[2]
HEADER = (ROOT / "include/planish/planish.h").read_text()
DECLARED = (ROOT / "rust/src/sys.rs").read_text()


def test_the_declarations_follow_the_header():
    translator = runpy.run_path(ROOT / "scripts/rust_declarations.py")
    assert translator["declarations"]() == DECLARED, "run scripts/rust_declarations.py"
    assert set(re.findall(r"pub fn (\w+)", DECLARED)) == set(re.findall(r"\b(planish_\w+)\(", HEADER))


def test_the_crate_names_every_error_and_has_the_same_version():
    codes = set(re.findall(r"PLANISH_ERROR_\w+(?= \d)", HEADER))
    assert set(re.findall(r"PLANISH_ERROR_\w+", (ROOT / "rust/src/error.rs").read_text())) == codes
    assert f'\nversion = "{planish.__version__}"' in (ROOT / "rust/Cargo.toml").read_text()
