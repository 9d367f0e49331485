"""One tiny random language model, exported in each of the forms that a generator takes."""

import json

import numpy as np
import onnx

from support.command import saved
from support.models import from_text

VOCABULARY, LAYERS, HEADS, KEY_HEADS, SIZE, CONTEXT = 300, 2, 4, 2, 8, 640
WIDTH, KEY_WIDTH = HEADS * SIZE, KEY_HEADS * SIZE
START, END = 0, 1
PARTS = [(layer, part) for layer in range(LAYERS) for part in ("key", "value")]
STATE = {f"past_key_values.{layer}.{part}": f"present.{layer}.{part}" for layer, part in PARTS}


def _weights():
    rng = np.random.default_rng(7)
    shapes = {"table": (VOCABULARY, WIDTH), "head": (WIDTH, VOCABULARY), "mix": (WIDTH, WIDTH)}
    for layer in range(LAYERS):
        shapes |= {f"{name}{layer}": (WIDTH, WIDTH) for name in ("wq", "wo", "wck", "wcv")}
        shapes |= {f"{name}{layer}": (WIDTH, KEY_WIDTH) for name in ("wk", "wv")}
    weights = {
        name: rng.standard_normal(shape) * (1 if name == "table" else 0.3) for name, shape in shapes.items()
    }
    angles = np.arange(CONTEXT)[:, None] * 100.0 ** -np.linspace(0, 1, SIZE // 2)
    return {
        name: np.float32(x) for name, x in (weights | {"cos": np.cos(angles), "sin": np.sin(angles)}).items()
    }


WEIGHTS = _weights()
CONSTANTS = WEIGHTS | {
    "by_head": [0, 0, -1, SIZE],
    "by_token": [0, 0, WIDTH],
    "all_heads": [0, HEADS, -1, SIZE],
    "repeats": [1, 1, HEADS // KEY_HEADS, 1, 1],
    "scale": np.float32(SIZE**-0.5),
    "visible": np.float32(0),
    "hidden": np.finfo(np.float32).min,
    "zero": 0,
    "one": 1,
    "one32": np.int32(1),
    "half": [SIZE // 2],
    "whole": [SIZE],
    "axes12": [1, 2],
    **{f"axis{axis}": [axis] for axis in range(4)},
}


def _softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def encoded(source):
    return np.tanh(WEIGHTS["table"][source].astype(np.float64) @ WEIGHTS["mix"])


def logits(tokens, states=None):
    """The judge: all rows, in float64 and with no cache. `states` are an encoder's."""
    w = {name: value.astype(np.float64) for name, value in WEIGHTS.items()}
    x, count = w["table"][tokens], len(tokens)
    cos, sin = w["cos"][:count], w["sin"][:count]

    def heads(rows):
        split = rows.reshape(len(rows), -1, SIZE).swapaxes(0, 1)
        return np.repeat(split, HEADS // len(split), 0)

    def turned(rows):
        a, b = np.split(heads(rows), 2, -1)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    def attended(q, k, v, mask=0):
        return (_softmax(q @ k.swapaxes(1, 2) * SIZE**-0.5 + mask) @ v).swapaxes(0, 1).reshape(count, WIDTH)

    for i in range(LAYERS):
        future = np.triu(np.full((count, count), -np.inf), 1)
        mixed = attended(turned(x @ w[f"wq{i}"]), turned(x @ w[f"wk{i}"]), heads(x @ w[f"wv{i}"]), future)
        x = np.tanh(x + mixed @ w[f"wo{i}"])
        if states is not None:
            x = x + attended(heads(x), heads(states @ w[f"wck{i}"]), heads(states @ w[f"wcv{i}"]))
    return x @ w["head"]


def greedy(prompt, count, states=None):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits(tokens, states)[-1].argmax()))
    return tokens[len(prompt) :]


def _heads(name, rows):
    return f"{name}_split = Reshape({rows}, by_head)  {name} = Transpose<perm = [0, 2, 1, 3]>({name}_split)\n"


def _attended(name, q, k, v, mask=None):
    return f"""{name}_t = Transpose<perm = [0, 1, 3, 2]>({k})  {name}_raw = MatMul({q}, {name}_t)
        {name}_scaled = Mul({name}_raw, scale)  {name}_masked = Add({name}_scaled, {mask or "visible"})
        {name}_weights = Softmax({name}_masked)  {name}_heads = MatMul({name}_weights, {v})
        {name}_tokens = Transpose<perm = [0, 2, 1, 3]>({name}_heads)
        {name} = Reshape({name}_tokens, by_token)
        """


def _turned(name, rows):
    return f"""{_heads(f"{name}_flat", rows)}
        {name}_a = Slice({name}_flat, axis0, half, axis3)  {name}_b = Slice({name}_flat, half, whole, axis3)
        {name}_neg = Neg({name}_b)  {name}_swapped = Concat<axis = -1>({name}_neg, {name}_a)
        {name}_cos = Mul({name}_flat, cosines)  {name}_sin = Mul({name}_swapped, sines)
        {name} = Add({name}_cos, {name}_sin)
        """


def _repeated(name, cache):
    return f"""{name}_lone = Unsqueeze({cache}, axis2)  {name}_copies = Expand({name}_lone, repeats)
        {name} = Reshape({name}_copies, all_heads)
        """


def _self_attention(form, i, past, present):
    """Makes mixed{i} from q{i}, k{i} and v{i}. `past` is empty where there is none."""
    rotary = "com.microsoft.RotaryEmbedding<num_heads = {}>({}, positions, cos, sin)"
    if form == "gqa":
        return f"""mixed{i}, {", ".join(present)} = com.microsoft.GroupQueryAttention<num_heads = {HEADS},
            kv_num_heads = {KEY_HEADS}, do_rotary = 1>(q{i}, k{i}, v{i}, {", ".join(past)}, last, total32,
            cos, sin)
            """
    if form == "attention":
        return f"""rq{i} = {rotary.format(HEADS, f"q{i}")}  rk{i} = {rotary.format(KEY_HEADS, f"k{i}")}
            mixed{i}, {", ".join(present)} = Attention<q_num_heads = {HEADS}, kv_num_heads = {KEY_HEADS},
            is_causal = 1>(rq{i}, rk{i}, v{i}, , {", ".join(past)})
            """
    text = _turned(f"rq{i}", f"q{i}") + _turned(f"rk{i}", f"k{i}") + _heads(f"rv{i}", f"v{i}")
    for part, (name, output) in enumerate(zip((f"rk{i}", f"rv{i}"), present, strict=True)):
        text += f"{output} = Concat<axis = -2>({f'{past[part]}, ' if past else ''}{name})\n"
        text += _repeated(f"all_{name}", output)
    return text + _attended(f"mixed{i}", f"rq{i}", f"all_rk{i}", f"all_rv{i}", "mask")


def _names(prefix, i, side=""):
    return [f'"{prefix}.{i}.{side}{part}"' for part in ("key", "value")]


def _body(form, has_past, side="", padding=False, mixes_tokens=False):
    """With the side "decoder." it also attends to an encoder."""
    length = (
        f"Shape<start = 2, end = 3>({_names('past_key_values', 0, side)[0]})"
        if has_past
        else "Identity(axis0)"
    )
    text = f"""x0 = Gather(table, input_ids)
        past_length = {length}  new_length = Shape<start = 1>(input_ids)
        first = Squeeze(past_length)  count = Squeeze(new_length)  total = Add(first, count)
        rows = Range(first, total, one)  columns = Range(zero, total, one)  positions = Unsqueeze(rows, axis0)
        cos_half = Gather(cos, rows)  cosines = Concat<axis = 1>(cos_half, cos_half)
        sin_half = Gather(sin, rows)  sines = Concat<axis = 1>(sin_half, sin_half)
        row_column = Unsqueeze(rows, axis1)  causal = LessOrEqual(columns, row_column)
        """
    if form == "gqa":
        text += """sum = ReduceSum<keepdims = 0>(attention_mask, axis1)  sum32 = Cast<to = 6>(sum)
            last = Sub(sum32, one32)
            mask_shape = Shape(attention_mask)  mask_length = Gather(mask_shape, one)
            total32 = Cast<to = 6>(mask_length)
            """
    if padding:
        text += """picked = Gather<axis = 1>(attention_mask, columns)  live = Cast<to = 9>(picked)
            live_keys = Unsqueeze(live, axes12)  allowed = And(causal, live_keys)
            """
    text += f"mask = Where({'allowed' if padding else 'causal'}, visible, hidden)\n"
    for i in range(LAYERS):
        text += "".join(f"{name}{i} = MatMul(x{i}, w{name}{i})\n" for name in "qkv")
        text += _self_attention(
            form, i, _names("past_key_values", i, side) if has_past else [], _names("present", i, side)
        )
        text += f"out{i} = MatMul(mixed{i}, wo{i})  sum{i} = Add(x{i}, out{i})  own{i} = Tanh(sum{i})\n"
        if side:
            keys, values = _names("past_key_values" if has_past else "present", i, "encoder.")
            for name, cache in () if has_past else (("ck", keys), ("cv", values)):
                text += f"{name}{i} = MatMul(encoder_hidden_states, w{name}{i})" + _heads(
                    f"{name}h{i}", f"{name}{i}"
                )
                text += f"{cache} = Identity({name}h{i})\n"
            text += _heads(f"cq{i}", f"own{i}") + _attended(f"cross{i}", f"cq{i}", keys, values)
        text += f"x{i + 1} = Add(own{i}, {f'cross{i}' if side else 'visible'})\n"
    if mixes_tokens:
        return (
            text
            + f"""codes, step, offset = DynamicQuantizeLinear(x{LAYERS})
            rounded = DequantizeLinear(codes, step, offset)  logits = MatMul(rounded, head)"""
        )
    return text + f"logits = MatMul(x{LAYERS}, head)"


def _caches(prefix, side="", size=SIZE):
    heads, length = (HEADS, "source") if side == "encoder." else (KEY_HEADS, prefix)
    return [
        f"float[batch, {heads}, {length}, {size}] {name}"
        for i in range(LAYERS)
        for name in _names(prefix, i, side)
    ]


def _model(inputs, outputs, body):
    ends = (
        ["int64[batch, tokens] input_ids", *inputs],
        [f"float[batch, tokens, {VOCABULARY}] logits", *outputs],
    )
    return from_text(f"g ({', '.join(ends[0])}) => ({', '.join(ends[1])}) {{ {body} }}", CONSTANTS, 23)


def decoder(form="plain", mixes_tokens=False):
    """The forms are "plain", "gqa", "attention" and "uncached"."""
    if form == "uncached":
        return _model([], [], _body("plain", False))
    # onnxruntime-genai's builder leaves the size of a head open.
    size = "head_size" if form == "gqa" else SIZE
    inputs = ["int64[batch, length] attention_mask", *_caches("past_key_values", size=size)]
    body = _body(form, True, padding=form == "plain", mixes_tokens=mixes_tokens)
    return _model(inputs, _caches("present", size=size), body)


def _halves():
    states = f"float[batch, source, {WIDTH}] encoder_hidden_states"
    own, others = _caches("present", "decoder."), _caches("present", "encoder.")
    pasts = _caches("past_key_values", "decoder.") + _caches("past_key_values", "encoder.")
    return _model([states], own + others, _body("plain", False, "decoder.")), _model(
        pasts, own, _body("plain", True, "decoder.")
    )


def merged_decoder():
    """As optimum joins the halves: the later one gives an empty tensor for each of the encoder's caches."""
    first, later = (model.graph for model in _halves())
    inputs = [*first.input, *later.input[1:], onnx.helper.make_tensor_value_info("use_cache_branch", 9, [1])]
    for output in first.output[len(later.output) :]:
        empty = onnx.numpy_helper.from_array(np.zeros((0, HEADS, 1, SIZE), np.float32))
        later.node.append(onnx.helper.make_node("Constant", [], [output.name], value=empty))
        later.output.append(onnx.helper.make_tensor_value_info(output.name, 1, None))
    branches = {
        name: onnx.helper.make_graph(half.node, name, [], half.output)
        for name, half in (("then_branch", later), ("else_branch", first))
    }
    node = onnx.helper.make_node(
        "If", ["use_cache_branch"], [output.name for output in first.output], **branches
    )
    model = _model([], [], "logits = Identity(head)")
    model.graph.CopyFrom(onnx.helper.make_graph([node], "merged", inputs, first.output, first.initializer))
    return model


def write_json(path, **members):
    path.write_text(json.dumps(members))


def genai_folder(folder, **search):
    folder.mkdir(exist_ok=True)
    saved(decoder("gqa"), folder / "decoder.onnx")
    names = {"past_key_names": "past_key_values.%d.key", "past_value_names": "past_key_values.%d.value"}
    presents = {"present_key_names": "present.%d.key", "present_value_names": "present.%d.value"}
    model = {"decoder": {"filename": "decoder.onnx", "inputs": names, "outputs": presents}}
    model |= {"context_length": CONTEXT, "eos_token_id": END}
    write_json(folder / "genai_config.json", model=model, search={"past_present_share_buffer": True} | search)
    return folder


def optimum_folder(folder, form="plain"):
    folder.mkdir(exist_ok=True)
    saved(decoder(form), folder / "model.onnx")
    write_json(folder / "config.json", max_position_embeddings=CONTEXT, eos_token_id=[END], top_k=None)
    return folder


def encoder_decoder_folder(folder, is_merged, reads_tokens=True):
    folder.mkdir(exist_ok=True)
    source = "int64[batch, n] input_ids" if reads_tokens else f"float[batch, n, {WIDTH}] input_features"
    rows = "Gather(table, input_ids)" if reads_tokens else "Identity(input_features)"
    body = f"rows = {rows}  mixed = MatMul(rows, mix)  last_hidden_state = Tanh(mixed)"
    saved(
        from_text(f"g ({source}) => (last_hidden_state) {{ {body} }}", WEIGHTS), folder / "encoder_model.onnx"
    )
    names = ["decoder_model_merged"] if is_merged else ["decoder_model", "decoder_with_past_model"]
    for name, model in zip(names, [merged_decoder()] if is_merged else _halves(), strict=True):
        saved(model, folder / f"{name}.onnx")
    write_json(folder / "config.json", max_target_positions=CONTEXT)
    write_json(folder / "generation_config.json", decoder_start_token_id=START, eos_token_id=END)
    return folder


def chat_folder(folder):
    """With a token for each byte, and for a few more to fill the vocabulary."""
    genai_folder(folder)
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    pieces = ["<s>", "</s>", *map(chr, printable), *map(chr, range(256, 324))]
    pieces += [f"w{i}" for i in range(VOCABULARY - len(pieces))]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    write_json(
        folder / "tokenizer.json",
        version="1.0",
        added_tokens=[{"id": i, "content": pieces[i], "special": True, **flags} for i in (START, END)],
        pre_tokenizer=level,
        decoder=level,
        model={"type": "BPE", "vocab": {piece: i for i, piece in enumerate(pieces)}, "merges": []},
    )
    template = (
        "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}{{ eos_token }}{% endfor %}<s>assistant:"
    )
    write_json(folder / "tokenizer_config.json", eos_token={"content": "</s>"}, chat_template=template)
    return folder
