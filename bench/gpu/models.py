"""Exports a model with random weights, compares the GPU with the CPU on it, and times it beside PyTorch."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import planish
from bench.agreement import relative_error
from bench.gpu import FAILED, MISSED, PASSED, TOLERANCES, report
from bench.zoo import Tensors
from bench.zoo.export.pytorch import NamedCall, calibrate, export

EAGER_TARGET = 2.0
GRAPH_TARGET = 1.2


class Subject:
    def __init__(self, name: str, backend: str, is_small: bool) -> None:
        self.name = name
        self.backend = backend
        self.on_gpu = backend == "cuda"
        self.is_small = is_small
        self.path = Path(f"{name}.onnx")

    def inputs(self, batch: int) -> Tensors:
        random = np.random.default_rng(0)
        if self.name != "bert-base":
            side = 64 if self.is_small else 224
            return {"image": random.standard_normal((batch, 3, side, side), np.float32)}
        ids = random.integers(1000, 2000, (batch, 16 if self.is_small else 128))
        mask = np.ones_like(ids)
        mask[:, -3:] = 0
        return {"input_ids": ids, "attention_mask": mask}

    def module(self) -> Any:
        torch.manual_seed(0)
        if self.name != "bert-base":
            import torchvision

            return torchvision.models.get_model(self.name.replace("v2", "_v2")).eval()
        import transformers

        sizes: dict[str, Any] = {"num_hidden_layers": 1, "vocab_size": 2000} if self.is_small else {}
        bert = transformers.AutoModel.from_config(transformers.BertConfig(**sizes))
        return NamedCall(bert, list(self.inputs(1)), ["last_hidden_state"]).eval()

    def build(self, batch: int, **options: Any) -> planish.Engine:
        return planish.build(self.path, dims={"batch": batch}, **options)

    def export(self) -> None:
        module, inputs = self.module(), self.inputs(2)
        if "image" in inputs:
            calibrate(module, self.inputs(8)["image"])
        export(module, self.path, inputs, {name: {0: "batch"} for name in inputs}, ["output"])
        print(f"with PyTorch {torch.__version__}")

    def gpu_engine(self, batch: int, precision: str) -> planish.Engine:
        # `check` compares it with the CPU, and says by how much they differ.
        built = self.build(batch, backend="cuda", precision=precision, disable=["cuda-self-check"])
        return planish.load(built.serialize(), rebuild=False)

    def log_profile(self, engine: planish.Engine, batch: int, title: str) -> None:
        """Prints each step with the library's engine for it, and fails if a layer got no library."""
        steps = planish.profile(engine, self.inputs(batch), runs=5 if self.on_gpu else 1).steps
        print(f"---- {title}: microseconds with a wait, TFLOP/s, device, kernel, shapes, operators")
        for step in steps:
            rate = step.flops / step.fastest_seconds / 1e12
            operators = "+".join(node.op for node in step.nodes)[:60]
            print(
                f"{step.fastest_seconds * 1e6:8.1f} {rate:6.1f} {step.device:4} {step.kernel:34}",
                *step.output_shapes,
                operators,
            )
        direct = sum(step.kernel.startswith("direct") for step in steps)
        fallback = sum("fallback" in step.kernel for step in steps)
        unfused = sum(", map" in step.kernel for step in steps)
        detail = f"{len(steps)} steps: {direct} direct, {fallback} on fallback engines, {unfused} unfused"
        report(f"{title}, kernels", FAILED if direct else PASSED, detail)

    def check(self, precision: str) -> None:
        inputs, title = self.inputs(2), f"{self.name} in {precision}"
        expected = self.build(2).run(inputs)["output"]
        engine = self.gpu_engine(2, precision)
        start = time.perf_counter()
        error = max(relative_error(engine.run(inputs)["output"], expected) for _ in range(3))
        detail = f"error {error:.1e}; the first three runs took {time.perf_counter() - start:.1f} s"
        report(f"{title} against the CPU", PASSED if error <= TOLERANCES[precision] else FAILED, detail)
        self.log_profile(engine, 2, title)

    def seconds(self, call: Callable[[], object]) -> float:
        """The median from a call to its results being ready."""
        times = []
        for _ in range(200 if self.on_gpu else 2):
            start = time.perf_counter()
            call()
            if self.on_gpu:
                torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        return statistics.median(times[len(times) // 5 :])

    def our_seconds(self, batch: int, inputs: dict[str, Any]) -> float:
        engine = self.gpu_engine(batch, "fp16")
        context = engine.context(stream=torch.cuda.current_stream().cuda_stream if self.on_gpu else None)
        expected = context.run(self.inputs(batch))["output"]
        result = torch.zeros(expected.shape, device=self.backend)
        out = {"output": result if self.on_gpu else result.numpy()}
        seconds = self.seconds(lambda: context.run(inputs, out=out))
        np.testing.assert_array_equal(
            result.cpu().numpy(), expected, "tensors on the device gave another answer"
        )
        self.log_profile(engine, batch, f"{self.name} at batch {batch}")
        return seconds

    def graphed_seconds(self, call: Callable[[], object]) -> float:
        if not self.on_gpu:
            return self.seconds(call)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            call()
        return self.seconds(graph.replay)

    def time(self) -> None:
        torch.backends.cudnn.benchmark = True
        if self.on_gpu:
            # On the legacy stream, work that went to the wrong one would still be done in order.
            torch.cuda.set_stream(torch.cuda.Stream())
        dtype = torch.float16 if self.on_gpu else torch.float32
        module = self.module().to(self.backend, dtype, memory_format=torch.channels_last)
        for batch in (1, 2 if self.is_small else 32):
            inputs = {
                name: torch.from_numpy(array).to(self.backend) for name, array in self.inputs(batch).items()
            }
            ours = self.our_seconds(batch, inputs)
            theirs = [
                x.to(dtype, memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs.values()
            ]
            with torch.no_grad():
                self.compare(batch, ours, lambda arguments=theirs: module(*arguments))  # type: ignore[misc]

    def compare(self, batch: int, ours: float, call: Callable[[], object]) -> None:
        peers = (
            ("eager", self.seconds, EAGER_TARGET if batch == 1 else 0),
            ("graphed", self.graphed_seconds, GRAPH_TARGET),
        )
        for peer, measure, target in peers:
            check = f"{self.name} at batch {batch} beside {peer} PyTorch"
            try:
                theirs = measure(call)
            except RuntimeError as problem:
                report(check, FAILED, f"{ours * 1e3:.3f} ms; PyTorch failed: {problem}"[:160])
                continue
            detail = f"{ours * 1e3:.3f} ms against {theirs * 1e3:.3f} ms, {theirs / ours:.2f}x"
            report(
                check,
                PASSED if theirs / ours >= target else MISSED,
                detail + (f" (target {target}x)" if target else ""),
            )


if __name__ == "__main__":
    backend, size, action, name, *options = sys.argv[1:]
    getattr(Subject(name, backend, size == "small"), action)(*options)
