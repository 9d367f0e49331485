import operator
from typing import Any

from planish._errors import error


def count(value: Any, what: str, least: int = 0) -> int:
    """An option that the library holds in an unsigned 64-bit integer."""
    if not hasattr(value, "__index__") or not least <= value < 2**64:
        raise error("invalid_option", f"{what} must be an integer from {least} up, not {value!r}")
    return int(value)


def integer(value: Any, what: str) -> int:
    if not hasattr(value, "__index__") or not -(2**63) <= operator.index(value) < 2**63:
        raise error("invalid_option", f"{what} must be a 64-bit integer, not {value!r}")
    return operator.index(value)
