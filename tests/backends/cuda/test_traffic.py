"""What a run asks of a GPU, as `planish inspect` counts it without one."""

import pytest

from support import topologies
from support.command import command, command_json, saved
from support.models import from_text


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def traffic_of(model, precision="fp16", **dims):
    sizes = [f"--dim={name}={size}" for name, size in dims.items()]
    return command_json("inspect", saved(model), "--backend=cuda", f"--precision={precision}", *sizes)[
        "traffic"
    ]


def crossings(traffic):
    return [traffic[way]["count"] for way in ("to_device", "to_cpu", "on_device")], traffic["waits"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_resnet50_has_one_launch_for_each_layer(precision):
    traffic = traffic_of(topologies.resnet50(), precision, batch=2)
    # The change of layout, 53 convolutions, two pools and the classifier.
    assert traffic["launches"] == 1 + 53 + 2 + 1
    assert crossings(traffic) == ([1, 1, 0], 1)
    assert (traffic["to_device"]["bytes"], traffic["to_cpu"]["bytes"]) == (2 * 3 * 32 * 32 * 4, 2 * 10 * 4)


def test_bert_has_seven_launches_for_each_layer():
    traffic = traffic_of(topologies.bert(), batch=2, tokens=40)
    # Four GEMMs, attention and two norms; before them the embedding, its norm and the mask.
    assert traffic["launches"] == 12 * 7 + 3
    assert crossings(traffic) == ([2, 1, 0], 1)
    assert (
        traffic["bytes_moved"]
        < 0.6 * traffic_of(topologies.bert(), "fp32", batch=2, tokens=40)["bytes_moved"]
    )


def test_gelu_is_a_pass_of_its_own_where_sizes_vary():
    # So is the first residual, since the mask's batch may broadcast.
    assert traffic_of(topologies.bert())["launches"] == 12 * 8 + 4


def test_a_decoder_waits_once_for_all_its_outputs():
    traffic = traffic_of(topologies.decoder(), "fp32", past=200, total=201, tokens=1)
    caches = len(topologies.DECODER_STATE)
    assert crossings(traffic) == ([2 + caches, 1 + caches, 0], 1)
    # Two norms, seven GEMMs, two appends, attention in two launches, and SiLU and the gate.
    assert traffic["launches"] == topologies.DECODER_LAYERS * 15 + 3


def test_bytes_are_those_that_steps_read_and_write():
    model = from_text("g (float[n,64] x) => (y) { y = Relu(x) }")
    assert traffic_of(model, n=10)["bytes_moved"] == 2 * 10 * 64 * 4


def test_a_step_on_the_cpu_costs_two_copies_and_a_wait():
    model = from_text("g (float[4,99] x) => (y) { a = Relu(x)\n b = Sinh(a)\n y = Tanh(b) }")
    assert crossings(traffic_of(model)) == ([2, 2, 0], 2)


def test_a_model_that_refuses_the_usual_sizes_is_still_listed():
    model = saved(topologies.decoder())
    assert command_json("inspect", model, "--backend=cuda")["traffic"] is None
    assert "--dim may help" in command("inspect", model, "--backend=cuda").stdout
