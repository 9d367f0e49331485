"""Exports a model with random weights, compares a backend with the CPU on it, and times it beside PyTorch."""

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
from bench.gpu import FAILED, MISSED, PASSED, report
from bench.zoo import Tensors
from bench.zoo.export.pytorch import NamedCall, calibrate, export

# As a share of the largest output. Deep networks with random weights amplify rounding.
TOLERANCES = {"fp32": 1e-3, "tf32": 5e-2, "fp16": 5e-2, "bf16": 0.25}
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

    def check(self) -> None:
        module, inputs = self.module(), self.inputs(2)
        if "image" in inputs:
            calibrate(module, self.inputs(8)["image"])
        export(module, self.path, inputs, {name: {0: "batch"} for name in inputs}, ["output"])
        expected = self.build(2).run(inputs)["output"]
        for precision in TOLERANCES if self.on_gpu else ["fp32"]:
            check = f"{self.name} in {precision} against the CPU"
            try:
                engine = planish.load(
                    self.build(2, backend=self.backend, precision=precision).serialize(), rebuild=False
                )
                error = max(relative_error(engine.run(inputs)["output"], expected) for _ in range(3))
                report(check, PASSED if error <= TOLERANCES[precision] else FAILED, f"error {error:.1e}")
            except planish.Error as problem:
                report(check, FAILED, str(problem))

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
        # `check` has compared it with the CPU, which at this batch would take long.
        options: dict[str, Any] = {"precision": "fp16", "disable": ["cuda-self-check"]} if self.on_gpu else {}
        engine = self.build(batch, backend=self.backend, **options)
        expected = engine.run(self.inputs(batch))["output"]
        result = torch.zeros(expected.shape, device=self.backend)
        out = {"output": result if self.on_gpu else result.numpy()}
        context = engine.context(stream=torch.cuda.current_stream().cuda_stream if self.on_gpu else None)
        seconds = self.seconds(lambda: context.run(inputs, out=out))
        np.testing.assert_array_equal(
            result.cpu().numpy(), expected, "tensors on the device gave another answer"
        )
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
    backend, size, action, name = sys.argv[1:]
    subject = Subject(name, backend, size == "small")
    subject.check() if action == "check" else subject.time()
