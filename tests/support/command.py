"""Running the `planish` command that was built beside the Python package."""

import json
import os
import resource
import subprocess
from pathlib import Path

import planish

BUILD = Path(planish.__file__).parents[2]
COMMAND = BUILD / "planish"
EXAMPLE_PLUGIN = BUILD / "examples" / "libexample_plugin.so"


def command(*arguments, status=0, **options):
    """Checks the exit status, and gives the process with its output as text."""
    __tracebackhide__ = True
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, timeout=120, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stdout + done.stderr
    return done


def command_json(*arguments, **options):
    __tracebackhide__ = True
    return json.loads(command(*arguments, "--json", **options).stdout)


def saved(model, path="model.onnx"):
    Path(path).write_bytes(model.SerializeToString())
    return path


def capped(**limits):
    """Options for `command` that hold it to limits such as `AS=1 << 30` (bytes) and `CPU=10` (seconds)."""

    if os.environ.get("PLANISH_TEST_SANITIZER"):
        # A sanitizer reserves terabytes of addresses, and is slow.
        limits = {name: most for name, most in limits.items() if name not in ("AS", "CPU")}

    def apply():
        for name, most in ({"CORE": 0} | limits).items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))

    return {"preexec_fn": apply}


def endless(*paths):
    """A process that writes these files, and then zeros until its pipe is closed."""
    return subprocess.Popen(["cat", *paths, "/dev/zero"], stdout=subprocess.PIPE)
