"""The options of a session and of a run."""

from enum import IntEnum
from typing import Any

from planish import _native


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_SETTINGS = {
    "enable_cpu_mem_arena": True,
    "enable_mem_pattern": True,
    "enable_mem_reuse": True,
    "enable_profiling": False,
    "execution_mode": ExecutionMode.ORT_SEQUENTIAL,
    "execution_order": ExecutionOrder.DEFAULT,
    "graph_optimization_level": GraphOptimizationLevel.ORT_ENABLE_ALL,
    "inter_op_num_threads": 0,
    "intra_op_num_threads": 0,
    "log_severity_level": -1,
    "log_verbosity_level": 0,
    "logid": "",
    "optimized_model_filepath": "",
    "profile_file_prefix": "onnxruntime_profile_",
    "use_deterministic_compute": False,
    "use_per_session_threads": True,
}
# These change what a model computes, or where, in ways that Planish has no counterpart for.
_UNSUPPORTED_CALLS = (
    "add_external_initializers",
    "add_external_initializers_from_files_in_memory",
    "add_initializer",
    "add_provider",
    "add_provider_for_devices",
    "register_custom_ops_library",
    "set_provider_selection_policy",
    "set_provider_selection_policy_delegate",
)


class SessionOptions:
    """It notes each call, so that a model which Planish refuses gets the same options in onnxruntime."""

    __slots__ = (*_SETTINGS, "_calls")
    intra_op_num_threads: int

    def __init__(self) -> None:
        for name, value in _SETTINGS.items():
            setattr(self, name, value)
        self._calls: list[tuple[str, tuple[Any, ...]]] = []

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._calls.append(("add_free_dimension_override_by_name", (name, size)))

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._calls.append(("add_free_dimension_override_by_denotation", (denotation, size)))

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._calls.append(("add_session_config_entry", (key, value)))

    def get_session_config_entry(self, key: str) -> str:
        entries = self._pairs("add_session_config_entry")
        if key not in entries:
            raise RuntimeError(f"SessionOptions does not have configuration with key: {key}")
        return str(entries[key])

    def has_providers(self) -> bool:
        return any(name.startswith("add_provider") for name, _ in self._calls)

    def __getattr__(self, name: str) -> Any:
        if name not in _UNSUPPORTED_CALLS:
            raise AttributeError(f"'SessionOptions' object has no attribute {name!r}")
        return lambda *arguments: self._calls.append((name, arguments))

    def _pairs(self, call: str) -> dict[str, Any]:
        return dict(arguments for name, arguments in self._calls if name == call)


def config_entry(options: Any, key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return None


def dimension_overrides(options: Any) -> dict[str, int]:
    """onnxruntime's own options do not show theirs."""
    return (
        options._pairs("add_free_dimension_override_by_name") if isinstance(options, SessionOptions) else {}
    )


def unsupported_option(options: Any) -> str | None:
    """The first of them that would change a result or write a file, and that Planish cannot honour."""
    calls = options._calls if isinstance(options, SessionOptions) else []
    found = [name for name, _ in calls if name in _UNSUPPORTED_CALLS]
    found += ["add_provider"] * options.has_providers()
    found += ["optimized_model_filepath"] * bool(options.optimized_model_filepath)
    found += ["ep.context_enable"] * (config_entry(options, "ep.context_enable") == "1")
    return found[0] if found else None


def copy_options(options: SessionOptions, theirs: Any, convert: Any) -> Any:
    """Into onnxruntime's own. `convert` gives its form of each argument."""
    for name in _SETTINGS:
        if hasattr(theirs, name):
            setattr(theirs, name, type(getattr(theirs, name))(getattr(options, name)))
    for name, arguments in options._calls:
        getattr(theirs, name)(*map(convert, arguments))
    return theirs


class RunOptions:
    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._stop = _native.StopFlag()
        # onnxruntime's own, once a run there has needed them.
        self._theirs: Any = None

    @property
    def terminate(self) -> bool:
        """While it is set, runs with these options stop. Any thread may set it."""
        return self._stop.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.is_set = bool(value)
        if self._theirs is not None:
            self._theirs.terminate = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise RuntimeError(f"RunOptions does not have configuration with key: {key}")
        return self._entries[key]
