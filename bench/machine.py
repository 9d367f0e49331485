"""The machine under test: its name, and the floor that its limits put under a model's time."""

import os
import platform
import re
import subprocess
from pathlib import Path

from bench.reference import Reference
from bench.timing import wait_until_idle

SOURCE = Path(__file__).with_name("machine_limits.cpp")
FLAGS = ("-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread")


def cpu_name() -> str:
    match = re.search(r"^model name\s*:\s*(.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()


def cpu_words() -> set[str]:
    return set(Path("/proc/cpuinfo").read_text().split())


def has_bf16() -> bool:
    return bool({"avx512_bf16", "amx_bf16", "bf16"} & cpu_words())


def is_amd_with_avx512() -> bool:
    return {"AuthenticAMD", "avx512f"} <= cpu_words()


class Limits:
    """Measured by a small program that is compiled into `folder` for this very CPU."""

    def __init__(self, folder: Path, thread_counts: list[int]) -> None:
        self.program = folder / SOURCE.stem
        subprocess.run([os.environ.get("CXX", "c++"), *FLAGS, SOURCE, "-o", self.program], check=True)
        self.multiply_adds_per_second = {threads: self.measure(threads) for threads in thread_counts}

    def measure(self, *arguments: int) -> float:
        wait_until_idle()
        return float(subprocess.check_output([self.program, *map(str, arguments)]))

    def floor(self, reference: Reference, threads: int) -> float:
        """Bandwidth is measured on a buffer as large as the weights, since small ones stay in cache."""
        computing = reference.multiply_adds / self.multiply_adds_per_second[threads]
        reading = reference.weight_bytes / self.measure(threads, reference.weight_bytes)
        return max(computing, reading)
