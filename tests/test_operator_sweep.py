"""The benchmark of single operators forgets none. Its times are for `make bench`, and are not tested."""

import re
from pathlib import Path

from bench.operators import ROWS, UNTIMED

# Another test holds this page to the registry.
TABLE = Path(__file__).parents[1] / "docs" / "operators.md"


def registered_operators():
    for section in TABLE.read_text().split("\n## ")[1:]:
        domain = section.splitlines()[0]
        for name in re.findall(r"^\| (\w+) \| \d", section, re.MULTILINE):
            yield name if domain == "ai.onnx" else f"{domain}::{name}"


def test_every_operator_has_a_row_or_a_reason():
    timed, excused = {row.operator for row in ROWS}, set(" ".join(UNTIMED.values()).split())
    assert timed.isdisjoint(excused)
    assert timed | excused == set(registered_operators())


def test_rows_have_names_of_their_own():
    assert len({row.name for row in ROWS}) == len(ROWS)
