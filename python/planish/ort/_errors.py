"""onnxruntime's classes of error. Where it has been imported, ours are instances of its own as well."""

import functools
import sys
from types import ModuleType
from typing import Any, cast

from planish._errors import Error

STATE_MODULE = "onnxruntime.capi.onnxruntime_pybind11_state"


class Fail(Exception):
    pass


class InvalidArgument(Exception):
    pass


class NoSuchFile(Exception):
    pass


class RuntimeException(Exception):
    pass


class InvalidProtobuf(Exception):
    pass


class NotImplemented(Exception):
    pass


class InvalidGraph(Exception):
    pass


class EPFail(Exception):
    pass


# With the number and the name by which its messages start.
STATUSES: dict[type[Exception], str] = {
    Fail: "1 : FAIL",
    InvalidArgument: "2 : INVALID_ARGUMENT",
    NoSuchFile: "3 : NO_SUCHFILE",
    RuntimeException: "6 : RUNTIME_EXCEPTION",
    InvalidProtobuf: "7 : INVALID_PROTOBUF",
    NotImplemented: "9 : NOT_IMPLEMENTED",
    InvalidGraph: "10 : INVALID_GRAPH",
    EPFail: "11 : EP_FAIL",
}

_NOT_A_MODEL = (
    "truncated_file",
    "git_lfs_pointer",
    "html_page",
    "pytorch_checkpoint",
    "unknown_format",
    "is_a_directory",
)
_KINDS: dict[str, tuple[type[Exception], ...]] = {
    "file_not_found": (NoSuchFile,),
    "invalid_input": (InvalidArgument,),
    "invalid_option": (InvalidArgument,),
    "empty_file": (InvalidArgument, Fail),
    "invalid_model": (InvalidGraph, InvalidProtobuf, Fail),
    "invalid_node": (InvalidGraph, Fail),
    "unsupported_operator": (NotImplemented, InvalidGraph, Fail),
    **dict.fromkeys(_NOT_A_MODEL, (InvalidProtobuf,)),
}
# Which of these onnxruntime raises for a node that fails depends on its kernel.
_FAILED_NODE = (Fail, InvalidArgument, RuntimeException)


@functools.cache
def _joined(state: ModuleType | None, *kinds: Any) -> type[Exception]:
    theirs = (getattr(state, kind.__name__, kind) for kind in kinds)
    bases = tuple(dict.fromkeys((*kinds, *theirs)))
    return bases[0] if len(bases) == 1 else type(kinds[0].__name__, bases, {"__module__": __name__})


def failure(message: str, *kinds: type[Exception]) -> Exception:
    """An error of all these kinds, which is named after the first."""
    return _joined(sys.modules.get(STATE_MODULE), *cast(Any, kinds))(
        f"[ONNXRuntimeError] : {STATUSES[kinds[0]]} : {message}"
    )


def translated(error: Error, theirs: Exception | None = None) -> Exception:
    """`theirs` is what onnxruntime has raised for the same cause, and gives the kind."""
    for kind in STATUSES:
        if type(theirs).__name__ == kind.__name__:
            return failure(str(error), kind)
    is_in_node = error.code == "invalid_input" and error.diagnostics[0].op
    return failure(str(error), *(_FAILED_NODE if is_in_node else _KINDS.get(error.code, (Fail,))))
