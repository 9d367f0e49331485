"""Every operator that ONNX defines is known, in every opset that has it, and so are ONNX Runtime's own."""

import re
from pathlib import Path

import onnx
import pytest
from onnx import helper

import planish

OPSETS = [("", v) for v in range(6, onnx.defs.onnx_opset_version() + 1)] + [
    ("ai.onnx.ml", v) for v in range(1, onnx.defs.onnx_ml_opset_version() + 1)
]


def unsupported(names, domain, version):
    """The nodes lack their inputs, so all are at fault; the code tells a bad node from an unknown one."""
    nodes = [helper.make_node(name, [], [name], domain=domain) for name in names]
    graph = helper.make_graph(nodes, "all", [], [helper.make_empty_tensor_value_info(name) for name in names])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(domain, version)])
    with pytest.raises(planish.Error) as caught:
        planish.build(model.SerializeToString())
    return sorted(
        problem.op for problem in caught.value.diagnostics if problem.code == "unsupported_operator"
    )


@pytest.mark.parametrize(("domain", "version"), OPSETS)
def test_no_operator_is_missing(domain, version):
    schemas = onnx.defs.get_all_schemas_with_history()
    names = {schema.name for schema in schemas if schema.domain == domain and schema.since_version <= version}
    found = unsupported([*sorted(names), "Invented"], domain, version)
    assert found == [f"{domain}::Invented" if domain else "Invented"]


@pytest.mark.parametrize(("domain", "version"), [("", 9), ("com.microsoft", 1)])
def test_the_manual_names_what_onnxruntime_has_and_planish_lacks(domain, version):
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

    kernels = [kernel for kernel in get_all_opkernel_def() if kernel.provider == "CPUExecutionProvider"]
    names = {
        kernel.op_name for kernel in kernels if kernel.domain == domain and kernel.version_range[0] <= version
    }
    lacking = {op.rpartition("::")[2] for op in unsupported(sorted(names), domain, version)}
    notes = (Path(__file__).parents[2] / "docs/operator-notes.md").read_text()
    refused = notes.partition("| Refused |")[2].partition("\n\n")[0]
    assert len(names) > 50
    assert lacking - set(re.findall(r"\w+", refused)) == set()
