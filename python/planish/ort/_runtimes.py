"""What runs a session's model: Planish, or onnxruntime if Planish refuses it."""

import functools
import importlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from planish import _native
from planish._entry import Source, build, inspect
from planish._errors import Error, error
from planish._native import Context
from planish._types import TensorInfo
from planish.ort._errors import Fail, InvalidArgument, failure, translated
from planish.ort._model import NodeArg, metadata_of, node_arg
from planish.ort._options import (
    RunOptions,
    SessionOptions,
    config_entry,
    copy_options,
    dimension_overrides,
    unsupported_option,
)
from planish.ort._providers import CPU, CUDA, backends_for
from planish.ort._values import OrtValue

# onnxruntime has no cap on its working memory.
_NO_CAP = 1 << 46
_TERMINATED = "Exiting due to terminate flag being set to true."

ProviderOptions = Mapping[str, Mapping[str, Any]]


class OnPlanish:
    """It has a context for each caller at a time."""

    def __init__(self, source: Source, options: Any, providers: ProviderOptions) -> None:
        backends = backends_for(providers)
        other_gpu = "cuda" in backends and str(providers[CUDA].get("device_id", 0)) != "0"
        if option := "device_id" if other_gpu else unsupported_option(options):
            raise error("invalid_option", f"Planish cannot honour the option {option}")
        data_folder = config_entry(options, "session.model_external_initializers_file_folder_path")
        info = inspect(source)
        symbols = {size for each in info.inputs + info.outputs for size in each.shape or ()}
        dims = {name: size for name, size in dimension_overrides(options).items() if name in symbols}
        self._engine = build(source, dims=dims, backend=backends, workspace=_NO_CAP, data_folder=data_folder)
        self._threads = max(options.intra_op_num_threads, 0)
        self._idle: list[Context] = []

        def described(declared: list[TensorInfo], built: list[TensorInfo]) -> list[NodeArg]:
            return [node_arg(*pair) for pair in zip(declared, built, strict=True)]

        self.inputs = described(info.inputs, self._engine.inputs)
        self.outputs = described(info.outputs, self._engine.outputs)
        self.overridable = described(info.overridable_inputs, self._engine.overridable_inputs)
        self.metadata = metadata_of(info)
        self._output_names = {output.name for output in self.outputs}

    def providers(self) -> list[str]:
        return [CUDA, CPU] if self._engine.backend == "cuda" else [CPU]

    def run(self, names: list[str], feed: Mapping[str, Any], options: Any) -> list[Any]:
        if not self._output_names.issuperset(names):
            unknown = next(name for name in names if name not in self._output_names)
            raise failure(f"Invalid output name:{unknown}", InvalidArgument)
        if options is not None and options.terminate:
            raise failure(_TERMINATED, Fail)
        try:
            try:
                context = self._idle.pop()
            except IndexError:
                context = self._engine.context(threads=self._threads)
            try:
                is_ours = isinstance(options, RunOptions)
                outputs = _native.run_until(context, feed, options._stop) if is_ours else context.run(feed)
            finally:
                self._idle.append(context)
        except Error as cause:
            raise (failure(_TERMINATED, Fail) if cause.code == "cancelled" else translated(cause)) from cause
        return [outputs[name] for name in names]


@functools.cache
def real_onnxruntime() -> SimpleNamespace | None:
    """Its names as they were before `install` replaced some. None if it is not installed."""
    try:
        return SimpleNamespace(**vars(importlib.import_module("onnxruntime")))
    except ImportError:
        return None


class OnOnnxRuntime:
    def __init__(
        self, real: SimpleNamespace, source: Source, options: Any, providers: ProviderOptions, **others: Any
    ) -> None:
        self._real = real
        if isinstance(options, SessionOptions):
            # It borrows the memory of initializers.
            self._arguments: list[Any] = []
            options = copy_options(options, real.SessionOptions(), self._converted)
        listed = [(name, dict(values)) for name, values in providers.items()]
        self.session = real.InferenceSession(source, options, listed or None, **others)
        self.inputs = self.session.get_inputs()
        self.outputs = self.session.get_outputs()
        self.overridable = self.session.get_overridable_initializers()
        self.metadata = self.session.get_modelmeta()

    def providers(self) -> list[str]:
        return list(self.session.get_providers())

    def run(self, names: list[str], feed: Mapping[str, Any], options: Any) -> list[Any]:
        if isinstance(options, RunOptions):
            options._theirs = options._theirs or self._real.RunOptions()
            options._theirs.terminate = options.terminate
            options = options._theirs
        return list(self.session.run(names, feed, options))

    def _converted(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return list(map(self._converted, argument))
        if isinstance(argument, OrtValue):
            argument = self._real.OrtValue.ortvalue_from_numpy(argument.numpy())
        self._arguments.append(argument)
        return argument
