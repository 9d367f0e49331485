"""Looking into, and altering, a model of one EPContext node."""

import onnx


def attributes(model):
    (node,) = model.graph.node
    assert (node.domain, node.op_type) == ("com.microsoft", "EPContext")
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def edited(content, **changes):
    model = onnx.load_from_string(content)
    values = attributes(model) | changes
    del model.graph.node[0].attribute[:]
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*item) for item in values.items())
    return model.SerializeToString()
