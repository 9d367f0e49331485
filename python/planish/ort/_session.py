import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from planish._errors import Error
from planish._logging import logger
from planish.ort._errors import translated
from planish.ort._model import ModelMetadata, NodeArg
from planish.ort._options import SessionOptions
from planish.ort._providers import CPU, Providers, options_by_provider
from planish.ort._runtimes import OnOnnxRuntime, OnPlanish, real_onnxruntime
from planish.ort._values import IOBinding, OrtValue, plain


@functools.cache
def _background(process: int) -> ThreadPoolExecutor:
    """A child of `fork` has none of its parent's threads, so it gets a pool of its own."""
    return ThreadPoolExecutor(os.cpu_count(), "planish.ort")


class InferenceSession:
    """onnxruntime's class of this name, on Planish. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        self._source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        # Packages such as optimum read this.
        self._model_path = self._source if isinstance(self._source, str) else None
        self._options = SessionOptions() if sess_options is None else sess_options
        self._others = kwargs
        self._runtime = self._open(providers, provider_options)

    def _open(
        self, providers: Providers | None, provider_options: Sequence[Mapping[str, Any]] | None
    ) -> OnPlanish | OnOnnxRuntime:
        by_provider = options_by_provider(providers, provider_options)
        try:
            return OnPlanish(self._source, self._options, by_provider)
        except Error as error:
            refusal = error
        real = None if refusal.code == "file_not_found" else real_onnxruntime()
        if real is not None:
            try:
                runtime = OnOnnxRuntime(real, self._source, self._options, by_provider, **self._others)
            except Exception as theirs:
                raise translated(refusal, theirs) from theirs
            warnings.warn(
                f"{self._model_path or 'a model'} runs on onnxruntime, since: {refusal}", stacklevel=3
            )
            return runtime
        raise translated(refusal) from refusal

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        return self._runtime.run(*self._checked(output_names, input_feed), run_options)

    def _checked(
        self, output_names: Sequence[str] | None, feed: Mapping[str, Any]
    ) -> tuple[list[str], dict[str, Any]]:
        runtime = self._runtime
        missing = [
            arg.name for arg in runtime.inputs if arg.name not in feed and not arg.type.startswith("optional")
        ]
        if missing:
            raise ValueError(f"Required inputs ({missing}) are missing from input feed ({list(feed)}).")
        names = list(output_names) if output_names else [arg.name for arg in runtime.outputs]
        return names, {
            name: value if type(value) is np.ndarray else plain(value) for name, value in feed.items()
        }

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread. `error` is empty on success."""
        names, feed = self._checked(output_names, input_feed)

        def work() -> None:
            try:
                outputs, message = self._runtime.run(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            try:
                callback(outputs, user_data, message)
            except Exception:
                # The pool would keep it in a future that nobody reads.
                logger.exception("the callback of run_async failed")

        _background(os.getpid()).submit(work)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if iobinding._session is not self:
            raise ValueError("IOBinding must be used with the session that created it.")
        if not iobinding._buffers:
            raise RuntimeError("Error in execution: At least one output should be requested.")
        try:
            outputs = self._runtime.run(list(iobinding._buffers), iobinding._inputs, run_options)
        except Exception as error:
            raise RuntimeError(f"Error in execution: {error}") from error
        iobinding._store(outputs)

    def get_inputs(self) -> list[NodeArg]:
        return self._runtime.inputs

    def get_outputs(self) -> list[NodeArg]:
        return self._runtime.outputs

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._runtime.overridable

    def get_modelmeta(self) -> ModelMetadata:
        return self._runtime.metadata

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        """Those that run the model now, whichever were asked for."""
        return self._runtime.providers()

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        if isinstance(self._runtime, OnOnnxRuntime):
            return dict(self._runtime.session.get_provider_options())
        return {name: {} if name == CPU else {"device_id": "0"} for name in self.get_providers()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        self._runtime = self._open(providers, provider_options)

    def disable_fallback(self) -> None:
        """A GPU that fails always gives way to the CPU, which changes no more than rounding."""

    def enable_fallback(self) -> None:
        """It is always on."""

    def end_profiling(self) -> str:
        if isinstance(self._runtime, OnOnnxRuntime):
            return str(self._runtime.session.end_profiling())
        if self._options.enable_profiling:
            warnings.warn("planish.ort writes no profile; use `planish profile`", stacklevel=2)
        return ""
