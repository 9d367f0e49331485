"""Brings whatever a user gives as an input into the few forms that the native module reads."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planish._errors import error
from planish._types import TensorInfo

Array = NDArray[Any]
# A dense and aligned array, a map's keys and values, a sequence of either, or an absent optional.
Conformed = Array | tuple[Array, Array] | list["Conformed"] | None

# Python's own values have no element type, so they take the input's, if it is of one of these NumPy kinds.
# Those of ml_dtypes are "V".
_KINDS_THAT_HOLD = {"b": "b", "i": "iufcV", "u": "iufcV", "f": "fcV", "c": "c"}


@functools.cache
def numpy_dtype(name: str) -> np.dtype[Any] | None:
    if name == "undefined":
        return None
    if name == "string":
        return np.dtype(object)
    if name not in np.sctypeDict:
        import ml_dtypes

        scalar_type: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar_type)
    return np.dtype(name)


def as_dict(mapping: object) -> dict[Any, Any]:
    if not isinstance(mapping, Mapping):
        raise TypeError(f"expected a dict of names, got {type(mapping).__name__}")
    return dict(mapping)


def conform(value: object, info: TensorInfo) -> Conformed:
    """Changes the layout where it must, and never the type: whether that fits is checked later."""
    try:
        if info.kind in ("sequence", "map_sequence") and isinstance(value, list | tuple):
            return [_item(item, info) for item in value]
        return _item(value, info)
    except (TypeError, ValueError, OverflowError) as problem:
        raise error("invalid_input", f'input "{info.name}" cannot be made an array: {problem}') from problem


def narrowed(numbers: Array, wanted: np.dtype[Any]) -> Array:
    """Rounds to a narrower float, and raises OverflowError for any other change of a value."""
    if numbers.dtype == wanted or numbers.size == 0:
        return numbers.astype(wanted, copy=False)
    with np.errstate(all="ignore"):
        result = numbers.astype(wanted)
        if wanted.kind in "iu":
            limits = np.iinfo(wanted)
            fits = limits.min <= int(numbers.min()) and int(numbers.max()) <= limits.max
        else:
            fits = _is_only_rounded(numbers.real, result.real) and (
                wanted.kind != "c" or _is_only_rounded(numbers.imag, result.imag)
            )
    if not fits:
        raise OverflowError(
            f"{wanted} cannot hold all of its values, from {numbers.min()} to {numbers.max()}"
        )
    return result


def _is_only_rounded(before: Array, after: Array) -> bool:
    if after.itemsize == 1:
        import ml_dtypes

        # Some of these types have no infinity, and give their largest value instead.
        largest = float(ml_dtypes.finfo(after.dtype).max)  # type: ignore[no-untyped-call]
        if (np.isfinite(before) & (np.abs(before) > largest)).any():
            return False
    special = ~(np.isfinite(before) & np.isfinite(after))
    return not special.any() or np.array_equal(before[special], after[special].astype(float), equal_nan=True)


def _item(value: object, info: TensorInfo) -> Conformed:
    if value is None:
        return None
    if isinstance(value, Mapping):
        return _array(list(value.keys()), info.key_dtype), _array(list(value.values()), info.dtype)
    return _array(value, info.dtype)


def _array(value: object, wanted: np.dtype[Any] | None) -> Array:
    array = np.asarray(value)
    if wanted is not None and _is_plain_python(value) and _holds(wanted, array):
        array = np.array(value, wanted) if wanted.kind == "O" else narrowed(array, wanted)
    if array.dtype.kind in "UST":
        array = array.astype(object)
    if array.dtype.name in ("int4", "int2"):
        # The library wants the sign extended through each byte.
        return array.astype(np.int8, order="C").view(array.dtype)
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return np.require(array, native, ["C_CONTIGUOUS", "ALIGNED"])


def _is_plain_python(value: object) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return type(value) in (bool, int, float, complex, str, bytes, list, tuple)


def _holds(wanted: np.dtype[Any], array: Array) -> bool:
    if array.size == 0 or array.dtype.kind in "US":
        return array.size == 0 or wanted.kind == "O"
    is_narrow_integer = wanted.kind == "V" and "int" in wanted.name
    return not is_narrow_integer and wanted.kind in _KINDS_THAT_HOLD.get(array.dtype.kind, "")
