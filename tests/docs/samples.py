"""The fenced blocks of the manual, and why some cannot run in `make test`."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    str(path.relative_to(ROOT))
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("examples/*/README.md"))
]

# A block, or one command of a shell block, that matches is only parsed or compiled.
NOT_RUN = {
    r"^make ": "It builds Planish or runs its tests; its target must exist",
    r"^(pip|cmake|cpack) ": "It installs Planish, as make test-install does",
    r"^export PATH=": "The tests name their own build",
    r"-m pytest ": "It runs tests",
    r"^planish serve ": "It does not end; tests/server runs it",
    r"planish-gpu/run": "It needs the archive that make gpu-bundle packs",
    r"torch\.cuda|Device::cuda": "It needs a GPU",
    r"--backend tensorrt |wrap_profiled": "It needs TensorRT; a command must get as far as saying so",
    r'#include "': "It is a part of the library",
    r"planish_plugin\(void\)": "It is a plugin, which tests/cli/test_plugins.py runs",
}


@dataclass
class Sample:
    page: str
    line: int
    language: str
    code: str


def can_run(code):
    return not any(re.search(pattern, code) for pattern in NOT_RUN)


def commands_of(sample):
    return [line for line in sample.code.replace("\\\n", " ").splitlines() if line.strip()]


def _samples_in(page):
    text = (ROOT / page).read_text()
    for block in re.finditer(r"^ *(`{3,}|~{3,})(.*)\n((?s:.*?))^ *\1$", text, re.MULTILINE):
        yield Sample(page, text.count("\n", 0, block.start(3)) + 1, block[2], textwrap.dedent(block[3]))


SAMPLES = [sample for page in PAGES for sample in _samples_in(page)]
