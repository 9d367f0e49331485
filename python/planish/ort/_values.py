"""OrtValue and IOBinding, in the CPU's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planish._values import numpy_dtype
from planish.ort import _errors
from planish.ort._model import ELEMENT_TYPES, type_name


def _dtype(element_type: Any) -> np.dtype[Any]:
    """From NumPy's type or from ONNX's number."""
    return np.dtype(
        numpy_dtype(ELEMENT_TYPES[element_type - 1]) if isinstance(element_type, int) else element_type
    )


def _require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        message = f"planish.ort keeps no values on {device_type!r}; a Planish context takes CUDA tensors"
        raise _errors.failure(message, _errors.NotImplemented)


def _borrowed(device_type: str, element_type: Any, shape: Sequence[int], address: int) -> NDArray[Any]:
    _require_cpu(device_type)
    dtype, count = _dtype(element_type), math.prod(shape)
    if count == 0:
        return np.empty(shape, dtype)
    if not address or dtype.hasobject:
        raise ValueError("a buffer must have an address, and hold numbers")
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


def plain(value: Any) -> Any:
    """What an OrtValue holds, whether it is ours or onnxruntime's. Anything else stays as it is."""
    if isinstance(value, OrtValue):
        return value._value
    return value.numpy() if type(value).__name__ == "OrtValue" else value


class OrtValue:
    """It shares the memory of the array that it is made from."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        return cls(np.asarray(data, order="C").view(_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls(np.from_dlpack(data))

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def numpy(self) -> NDArray[Any]:
        if not isinstance(self._value, np.ndarray):
            raise RuntimeError("the OrtValue holds no tensor")
        return self._value

    def update_inplace(self, data: Any) -> None:
        source, target = plain(data), self.numpy()
        if source.dtype != target.dtype or source.size != target.size:
            raise RuntimeError(
                f"{source.dtype}{list(source.shape)} cannot replace {target.dtype}{self.shape()}"
            )
        target[...] = source.reshape(target.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence():
            return f"seq({OrtValue(self._value[0]).data_type()})" if self._value else "seq()"
        return f"tensor({type_name(self.numpy().dtype)})"

    def element_type(self) -> int:
        return ELEMENT_TYPES.index(self.numpy().dtype.name) + 1

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and all(isinstance(item, np.ndarray) for item in self._value)

    def is_sparse_tensor(self) -> bool:
        return False


class IOBinding:
    """Inputs are read where they lie. Outputs are copied out afterwards, so the two may overlap."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, NDArray[Any] | None] = {}
        self._results: list[OrtValue] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = _borrowed(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._inputs[name] = plain(ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise ValueError("`element_type` and `shape` are needed with `buffer_ptr`")
        else:
            self._buffers[name] = _borrowed(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._buffers[name] = plain(ortvalue)

    def get_outputs(self) -> list[OrtValue]:
        return list(self._results)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value._value.copy() if value.is_tensor() else value._value for value in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """A run waits for its own work."""

    def synchronize_outputs(self) -> None:
        """A run waits for its own work."""

    def _store(self, outputs: list[Any]) -> None:
        results = list(zip(self._buffers.items(), outputs, strict=True))
        for (name, buffer), output in results:
            if buffer is not None and (buffer.shape, buffer.dtype) != (output.shape, output.dtype):
                given = f"{buffer.dtype}{list(buffer.shape)}"
                raise RuntimeError(
                    f'output "{name}" is {output.dtype}{list(output.shape)}, but its buffer is {given}'
                )
        for (_, buffer), output in results:
            if buffer is not None:
                buffer[...] = output
        self._results = [OrtValue(output if buffer is None else buffer) for (_, buffer), output in results]
