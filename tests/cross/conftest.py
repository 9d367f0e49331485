"""The builds for other systems, under their emulators. `make test-arm` and `test-windows` make them."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@dataclass
class System:
    name: str
    emulator: list
    suffix: str
    library_suffix: str
    # An instruction set that this system runs, and one that it does not.
    target: str
    other_target: str

    @property
    def build(self):
        return ROOT / "build" / self.name

    def line(self, program):
        return [*self.emulator, f"{self.build / program}{self.suffix}"]

    def run(self, program, *arguments, status=0, environment=None, timeout=60, **options):
        __tracebackhide__ = True
        line = [*self.line(program), *map(str, arguments)]
        variables = os.environ | (environment or {})
        done = subprocess.run(line, capture_output=True, env=variables, timeout=timeout, **options)
        assert done.returncode == status, (done.stdout + done.stderr).decode()[-4000:]
        return done.stdout.decode()

    def command(self, *arguments, **options):
        __tracebackhide__ = True
        return json.loads(self.run("planish", *arguments, "--json", **options))


@pytest.fixture(scope="session")
def arm():
    return System("arm", ["qemu-aarch64", "-L", ROOT / ".venv/arm"], "", ".so", "neon", "avx2")


@pytest.fixture(scope="session")
def windows():
    build = ROOT / "build/windows"
    os.environ.update(WINEPREFIX=str(build / "wine"), WINEPATH=str(build), WINEDEBUG="-all", LC_ALL="C.UTF-8")
    (build / "wine").mkdir(exist_ok=True)
    # A server that a test started would hold that test's pipes open, and stop after each program.
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["wineserver", "--persistent"], **quiet)
    subprocess.run(["wine", "wineboot"], check=True, **quiet)
    yield System("windows", ["wine"], ".exe", ".dll", "avx2", "neon")
    subprocess.run(["wineserver", "--kill"])


@pytest.fixture(params=["arm", "windows"])
def system(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
