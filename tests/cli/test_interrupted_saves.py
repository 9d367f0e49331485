"""Whatever stops a save, the old files are whole afterwards, or the new ones are."""

import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import from_text, normal
from support.command import BUILD, COMMAND, capped, command, saved

SAVES = {
    "engine": ["build", "-o", "out/engine"],
    "arrays": ["run", "-o", "out"],
    "crvo": ["export", "--to", "crvo", "-o", "out/asset"],
    "nnef-tar": ["export", "--to", "nnef", "-o", "out/model.tar"],
    "nnef-folder": ["export", "--to", "nnef", "-o", "out/model"],
    "epcontext": ["export", "--to", "epcontext", "-o", "out/wrapper.onnx"],
    "epcontext-and-engine": ["export", "--to", "epcontext", "--no-embed", "-o", "out/wrapper.onnx"],
}


def arguments(kind, version):
    """Every file that a save writes differs between versions."""
    text = "g (float[1,2] x) => (y, z) { y = MatMul(x, w)  z = Neg(y) }"
    verb, *rest = SAVES[kind]
    return [verb, saved(from_text(text, {"w": normal(2, 4096 + version)})), *rest, "--force"]


def files():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def visible(contents):
    return {path: data for path, data in contents.items() if not any(p.startswith(".") for p in path.parts)}


def saved_afresh(kind, version):
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    command(*arguments(kind, version))
    return files()


@pytest.mark.parametrize("kind", SAVES)
def test_a_write_that_fails(kind):
    """A limit on the size of files stands in for a full disk, and its signal for a kill during a write."""
    old, save = saved_afresh(kind, 0), arguments(kind, 1)
    # Python ignores that signal, and so does a child unless it is restored.
    assert "cannot write" in command(*save, status=1, restore_signals=False, **capped(FSIZE=8192)).stderr
    assert files() == old
    command(*save, status=-signal.SIGXFSZ, **capped(FSIZE=8192))
    assert visible(files()) == old
    command(*save)
    assert visible(files()) != old


@pytest.mark.unsanitized("a sanitizer's library must be the first to load")
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda stop: stop.name)
@pytest.mark.parametrize("kind", SAVES)
def test_a_signal_at_each_step(kind, stop):
    new = saved_afresh(kind, 1)
    preload = {"LD_PRELOAD": str(BUILD / "tests" / "libinterrupter.so"), "INTERRUPT_SIGNAL": str(stop.value)}
    for step in itertools.count(1):
        old, save = saved_afresh(kind, 0), arguments(kind, 1)
        environment = os.environ | preload | {"INTERRUPT_AT": str(step)}
        status = subprocess.run([COMMAND, *save], env=environment, capture_output=True).returncode
        if status == 0:
            break
        assert status == -stop
        if stop == signal.SIGKILL:
            assert visible(files()) in (old, new)
            command(*save)
            assert visible(files()) == new
        else:
            assert files() in (old, new)
            assert not list(Path("out").rglob(".*"))
    assert step > 2
    assert files() == new
