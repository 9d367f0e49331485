"""The Ray Data example on a local cluster: `make test-ray`, which gives it a network of its own."""

import os
import signal
import socket
import tempfile

import numpy as np
import pytest

import ray
from examples.ray import classify as example

ROWS = 20_000


@pytest.fixture
def cluster(monkeypatch):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through make test-ray"
    # Even with the dashboard and statistics off, Ray starts this server, which asks what cloud it is in.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    # Sockets are made there, and their paths must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("HOME", folder)
        ray.init(
            "local",
            num_cpus=3,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=200 << 20,
            _temp_dir=folder,
        )
        yield
        ray.shutdown()


def test_no_row_is_lost_or_doubled_when_a_worker_is_killed(cluster, tmp_path):
    victim = tmp_path / "victim"

    class Mortal(example.Classifier):
        """Whichever first meets the middle row dies, with its block half done."""

        def __call__(self, batch):
            answers = super().__call__(batch)
            if ROWS // 2 + 600 in batch["id"] and not victim.exists():
                victim.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            (tmp_path / f"worker-{os.getpid()}").touch()
            return answers

    rows = example.classify(example.sample_images(ROWS), classifier=Mortal).take_all()
    labels = np.load(example.DIGITS / "labels.npy")
    assert sorted((row["id"], row["digit"]) for row in rows) == [(i, labels[i % 10]) for i in range(ROWS)]
    assert victim.exists()
    assert len(list(tmp_path.glob("worker-*"))) >= 2
