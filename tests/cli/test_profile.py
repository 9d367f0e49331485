import itertools
import json
from html.parser import HTMLParser
from pathlib import Path

import pytest

from support import from_nodes, from_text, node, normal
from support.command import command, command_json, saved

HOSTILE = '</title><script>alert("&")</script>'


@pytest.fixture
def model():
    nodes = [
        node("Conv", "x w", "a", name=HOSTILE),
        node("Relu", "a", "b", name="relu"),
        node("Det", "b"),
    ]
    return saved(from_nodes(nodes, {"x": normal(1, 8, 6, 6)}, constants={"w": normal(16, 8, 1, 1)}))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def test_steps_have_their_nodes_kernels_and_work(model):
    result = command_json("profile", model, "--runs", "4")
    steps = result["steps"]
    (conv,) = [step for step in steps if step["flops"] == 2 * 8 * 16 * 36]
    assert [source["name"] for source in conv["nodes"]] == [HOSTILE, "relu"]
    assert not conv["is_reference"]
    assert conv["bytes"] >= 4 * (8 * 36 + 16 * 36 + 8 * 16)
    assert conv["gflops_per_second"] == pytest.approx(conv["flops"] / conv["fastest_seconds"] / 1e9)
    assert (steps[-1]["kernel"], steps[-1]["output_shapes"]) == ("reference Det", [[1, 16]])
    assert result["runs"] == 4
    for key in ("calls", "median_seconds", "flops"):
        assert sum(kernel[key] for kernel in result["kernels"]) == pytest.approx(sum(s[key] for s in steps))
    assert "*reference Det" in command("profile", model, "--seconds", "0").stdout


def test_the_steps_and_the_time_between_them_add_up_to_the_run(model):
    result = command_json("profile", model, "--runs", "1")
    in_steps = sum(step["median_seconds"] for step in result["steps"])
    assert result["between_steps_seconds"] > 0
    assert in_steps + result["between_steps_seconds"] == pytest.approx(result["median_seconds"])
    assert "between steps" in command("profile", model, "--seconds", "0").stdout


def test_a_change_of_layout_does_not_credit_a_node_to_its_neighbour():
    text = "g (float[1,8,6,6] x) => (y) { a = Conv(x, w) b = Relu(a) c = Conv(b, v) y = Sigmoid(c) }"
    model = saved(from_text(text, {"w": normal(16, 8, 3, 3), "v": normal(4, 16, 3, 3)}))
    steps = command_json("profile", model, "--runs", "1")["steps"]
    assert [[node["index"] for node in step["nodes"]] for step in steps if step["flops"]] == [[0, 1], [2, 3]]


def test_a_loops_body_is_summed_over_its_turns():
    loop = """g (float[4] x) => (y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[4] v) => (bool c, float[4] w)
                                   { w = Sin(v) }> }"""
    result = command_json(
        "profile", saved(from_text(loop, {"n": 70})), "--runs", "3", "--trace", "trace.json"
    )
    (step,) = [step for step in result["steps"] if step["nodes"][0]["op"] == "Sin"]
    assert (step["calls"], step["bytes"]) == (70, 70 * 32)
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert sum(event["name"].startswith("Sin") for event in events) == 70


def test_a_lookup_counts_only_the_rows_that_it_reads():
    lookup = from_text("g (int64[2] i) => (y) { y = Gather(table, i) }", {"table": normal(1000, 8)})
    (step,) = command_json("profile", saved(lookup), "--runs", "1")["steps"]
    assert step["bytes"] == 2 * 8 + 2 * (2 * 8 * 4)


def test_the_trace_and_the_page(model):
    steps = command_json("profile", model, "--runs", "2", "--trace", "t.json", "--html", "p.html")["steps"]
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert [(event["ph"], event["args"]["step"]) for event in events] == [("X", i) for i in range(len(steps))]
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(events))
    assert any(HOSTILE in event["name"] for event in events)

    page = Page("p.html")
    assert HOSTILE in page.text
    assert not page.all("script")
    assert len(page.all("rect")) == len(steps)
    assert len(page.all("circle")) == sum(step["flops"] > 0 for step in steps)
    addresses = {attributes.get(key) for _, attributes in page.tags for key in ("href", "src")} - {None}
    assert addresses == {f"#{row['id']}" for row in page.all("tr") if row}


def test_a_model_with_no_steps():
    model = saved(from_text("g (float[2] x) => (y) { y = Identity(x) }"))
    assert "nan" not in command("profile", model, "--runs", "1", "--html", "p.html").stdout
    assert "nan" not in Path("p.html").read_text()
