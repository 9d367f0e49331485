"""What a benchmark row asks of a runtime."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.zoo import Tensors


@dataclass(frozen=True)
class Runner:
    """A loaded model."""

    run: Callable[[Tensors], Tensors]
    set_state: Callable[[Tensors], None]


@dataclass(frozen=True)
class Workload:
    """A file and a series of calls, which start from `initial_state` each time they are played."""

    path: Path
    calls: Sequence[Tensors]
    outputs: Sequence[str]
    # The sizes of the file's named dimensions, where the calls keep them fixed.
    dims: Mapping[str, int]
    # Each input that is carried between calls, and the output that gives its next value.
    state: Mapping[str, str] = field(default_factory=dict)
    initial_state: Tensors = field(default_factory=dict)
    precision: str = "fp32"

    def fixed_shapes(self) -> dict[str, tuple[int, ...]]:
        """The input shapes that every runtime may specialise for: none if they change by call."""
        return {} if self.state else {name: array.shape for name, array in self.calls[0].items()}

    def rewind(self, runner: Runner) -> None:
        if self.state:
            runner.set_state(self.initial_state)

    def play(self, runner: Runner) -> Tensors:
        """The outputs of the last call."""
        self.rewind(runner)
        for inputs in self.calls:
            outputs = runner.run(inputs)
        return outputs


def repeated_call(path: Path, inputs: Tensors) -> Workload:
    import onnx  # Here, to keep it out of the processes that measure memory.

    graph = onnx.load(path).graph
    sizes = {
        (dim.dim_param, size)
        for value in graph.input
        if value.name in inputs
        for dim, size in zip(value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True)
        if dim.dim_param
    }
    # Some files give one name, such as "?", to axes of different sizes.
    dims = {name: size for name, size in sizes if sum(other == name for other, _ in sizes) == 1}
    return Workload(path, [inputs], [value.name for value in graph.output], dims)


def carrying_state(run: Callable[[Tensors], Tensors], state: Mapping[str, str]) -> Runner:
    """Feeds state outputs back as inputs, for a runtime that does not do so itself."""
    values: Tensors = {}

    def step(inputs: Tensors) -> Tensors:
        outputs = run(inputs | values)
        values.update({name: outputs.pop(source) for name, source in state.items()})
        return outputs

    return Runner(step if state else run, values.update)
