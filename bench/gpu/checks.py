"""What the bundle checks, with the most telling first."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from bench.gpu import MODELS, TOLERANCES
from bench.gpu.running import Check, Stage

OPERATOR_SHARDS = 8
# The kernels that use shared memory, shuffles or tensor cores.
COOPERATIVE_TESTS = "Rows|Norms|Transpositions|CudaAttention"
# The emulator is this much slower than the limits allow for.
REHEARSAL_SLOWDOWN = 5


def kernel_tests(program: str, environment: dict[str, str]) -> list[str]:
    listing = subprocess.run(
        [program, "--gtest_list_tests", "--gtest_filter=CudaSteps.*:*CudaAttention.*:CudaDescriptors.*"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    ).stdout
    suites = re.findall(r"^(\S+\.)\n((?:  .*\n)+)", listing, re.MULTILINE)
    names = [suite + line.split()[0] for suite, lines in suites for line in lines.splitlines()]
    # A program that cannot even list its tests is run once, so that the log says why.
    return names or ["*"]


def stages(on_gpu: bool, is_small: bool) -> list[Stage]:
    emulator = f"{Path('lib/emulated').absolute()}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    environment = {"PLANISH_TEST_GPU": "1"} | ({} if on_gpu else {"LD_LIBRARY_PATH": emulator})
    slowdown = 1 if on_gpu else REHEARSAL_SLOWDOWN
    program = "./planish_cuda_tests" if on_gpu else "./planish_emulated_tests"

    def python(module: str, *words: str) -> list[str]:
        settings = ["cuda" if on_gpu else "cpu", "small" if is_small else "full"]
        return [sys.executable, "-u", "-m", f"bench.gpu.{module}", *settings, *words]

    def script(seconds: float, module: str, *words: str) -> Check:
        command = python(module, *words)
        return Check(" ".join((module, *words)), command, seconds * slowdown, environment, "export" in words)

    def gtest(test: str) -> list[str]:
        return [program, "--gtest_brief=1", f"--gtest_filter={test}"]

    def sanitized(tool: str, test: str) -> Check:
        # The libraries probe for features by making calls that fail.
        options = ["compute-sanitizer", "--tool", tool, "--error-exitcode=1", "--report-api-errors=no"]
        return Check(
            f"{test} under {tool}", [*options, *gtest(test)], 60, environment, excuse="Device not supported"
        )

    tests = kernel_tests(program, environment)
    sanitizers = [sanitized("racecheck", test) for test in tests if re.search(COOPERATIVE_TESTS, test)]
    sanitizers += [sanitized("memcheck", test) for test in tests]
    return [
        Stage(
            [
                # Always the real one, which a rehearsal can at least load.
                Check("module", python("module"), 30 * slowdown),
                *(script(90, "models", "export", model) for model in MODELS),
                *(Check(test, gtest(test), 45 * slowdown, environment) for test in tests),
            ]
        ),
        Stage(
            [script(60, "models", "check", model, precision) for precision in TOLERANCES for model in MODELS]
        ),
        Stage([script(60, "models", "time", model) for model in MODELS], is_serial=True),
        Stage(
            [script(90, "operators", str(shard), str(OPERATOR_SHARDS)) for shard in range(OPERATOR_SHARDS)]
        ),
        Stage(sanitizers if on_gpu and shutil.which("compute-sanitizer") else []),
    ]
