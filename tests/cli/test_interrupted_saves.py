"""A limit on the size of files stands in for a full disk, and its signal for a kill during a write."""

import signal
from pathlib import Path

import pytest

from support import from_text, normal
from support.command import capped, command, saved

SAVES = {
    "engine": ["build", "-o", "out/engine"],
    "arrays": ["run", "-o", "out"],
    "crvo": ["export", "--to", "crvo", "-o", "out/asset"],
    "nnef-tar": ["export", "--to", "nnef", "-o", "out/model.tar"],
    "nnef-folder": ["export", "--to", "nnef", "-o", "out/model"],
    "epcontext": ["export", "--to", "epcontext", "-o", "out/wrapper.onnx"],
}


def files():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", SAVES)
def test_the_old_file_stays_whole(kind):
    def save(seed, **options):
        model = from_text("g (float[1,2] x) => (y) { y = MatMul(x, w) }", {"w": normal(2, 4096, seed=seed)})
        verb, *rest = SAVES[kind]
        return command(verb, saved(model), *rest, "--force", **options)

    Path("out").mkdir()
    save(0)
    old = files()
    # Python ignores that signal, and so does a child unless it is restored.
    assert "cannot write" in save(1, status=1, restore_signals=False, **capped(FSIZE=8192)).stderr
    assert files() == old
    save(1, status=-signal.SIGXFSZ, **capped(FSIZE=8192))
    assert files().items() >= old.items()
    save(1)
    assert not files().items() >= old.items()
