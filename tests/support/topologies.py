"""ResNet-50, BERT-base and a Llama-like decoder, with all their layers, but so narrow that they are quick."""

import numpy as np

from support.models import from_nodes, node, normal


class Sketch:
    """Collects nodes: `sketch.Relu(x)` adds one and gives its output. Arrays and lists become constants."""

    def __init__(self):
        self.nodes = []
        self.constants = {}

    def __getattr__(self, op):
        def add(*inputs, name=None, **attributes):
            name = name or f"t{len(self.nodes)}"
            self.nodes.append(node(op, [self.named(each) for each in inputs], [name], **attributes))
            return name

        return add

    def named(self, value):
        if isinstance(value, str):
            return value
        name = f"c{len(self.constants)}"
        self.constants[name] = np.float32(value) if isinstance(value, float) else np.asarray(value)
        return name

    def weights(self, *shape, fan_in):
        return normal(*shape, seed=len(self.constants)) / np.float32(fan_in**0.5)

    def conv(self, x, channels, filters, size, stride=1):
        weights = self.weights(filters, channels, size, size, fan_in=channels * size * size)
        bias = self.weights(filters, fan_in=100)
        return self.Conv(x, weights, bias, strides=[stride] * 2, pads=[size // 2] * 4)

    def dense(self, x, depth, columns, has_bias=True):
        y = self.MatMul(x, self.weights(depth, columns, fan_in=depth))
        return self.Add(y, self.weights(columns, fan_in=100)) if has_bias else y

    def heads(self, x, count, depth, order=(0, 2, 1, 3)):
        return self.Transpose(self.Reshape(x, [0, 0, count, depth]), perm=order)

    def attend(self, q, k, v, mask, width):
        weights = self.Softmax(self.Add(self.Mul(self.MatMul(q, k), 0.25), mask))
        return self.Reshape(self.Transpose(self.MatMul(weights, v), perm=[0, 2, 1, 3]), [0, 0, width])

    def model(self, inputs, outputs):
        return from_nodes(self.nodes, inputs, outputs, self.constants, opset=23)


def resnet50():
    s = Sketch()
    x = s.MaxPool(s.Relu(s.conv("image", 3, 8, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = 8
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = 8 << stage
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            y = s.Relu(s.conv(s.Relu(s.conv(x, channels, width, 1)), width, width, 3, stride))
            y = s.conv(y, width, 4 * width, 1)
            x = s.Relu(s.Add(y, x if block else s.conv(x, channels, 4 * width, 1, stride)))
            channels = 4 * width
    s.Identity(s.dense(s.Flatten(s.GlobalAveragePool(x)), channels, 10), name="y")
    return s.model({"image": (np.float32, ["batch", 3, 32, 32])}, "y")


def bert():
    s, width = Sketch(), 32

    def norm(x):
        return s.LayerNormalization(x, 1 + s.weights(width, fan_in=100), s.weights(width, fan_in=100))

    x = norm(s.Gather(s.weights(50, width, fan_in=1), "ids"))
    mask = s.Unsqueeze(s.Mul(s.Sub(1.0, s.Cast("mask", to=1)), -3.4e38), [1, 2])
    for _ in range(12):
        orders = [(0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3)]
        q, k, v = (s.heads(s.dense(x, width, width), 2, 16, order) for order in orders)
        x = norm(s.Add(s.dense(s.attend(q, k, v, mask, width), width, width), x))
        x = norm(s.Add(s.dense(s.Gelu(s.dense(x, width, 4 * width)), 4 * width, width), x))
    s.Identity(x, name="y")
    return s.model(dict.fromkeys(["ids", "mask"], (np.int64, ["batch", "tokens"])), "y")


DECODER_LAYERS = 6
DECODER_STATE = {f"past_{kind}{i}": f"{kind}{i}" for i in range(DECODER_LAYERS) for kind in "kv"}


def decoder():
    """It has pre-norms, two query heads to each of its two key heads, and gated feed-forward blocks."""
    s, width = Sketch(), 64

    def norm(x):
        return s.RMSNormalization(x, 1 + s.weights(width, fan_in=100))

    def cached(x, name):
        joined = s.Concat(f"past_{name}", s.heads(s.dense(x, width, 32, False), 2, 16), axis=2, name=name)
        return s.Reshape(s.Expand(s.Unsqueeze(joined, [2]), [1, 1, 2, 1, 1]), [0, 4, -1, 16])

    x = s.Gather(s.weights(50, width, fan_in=1), "ids")
    for i in range(DECODER_LAYERS):
        y = norm(x)
        q, k, v = s.heads(s.dense(y, width, width, False), 4, 16), cached(y, f"k{i}"), cached(y, f"v{i}")
        y = s.attend(q, s.Transpose(k, perm=[0, 1, 3, 2]), v, "mask", width)
        x = s.Add(x, s.dense(y, width, width, False))
        y = norm(x)
        gate = s.dense(y, width, 128, False)
        y = s.Mul(s.Mul(gate, s.Sigmoid(gate)), s.dense(y, width, 128, False))
        x = s.Add(x, s.dense(y, 128, width, False))
    s.Identity(s.dense(norm(x), width, 50, False), name="y")
    inputs = {"ids": (np.int64, [1, "tokens"]), "mask": (np.float32, ["tokens", "total"])}
    inputs |= dict.fromkeys(DECODER_STATE, (np.float32, [1, 2, "past", 16]))
    return s.model(inputs, ["y", *DECODER_STATE.values()])
