"""Trained text encoders, and decoders with their cache as inputs and outputs."""

from functools import partial
from pathlib import Path

import torch
import transformers

from bench.zoo import MODELS
from bench.zoo.export import Writer, download
from bench.zoo.export.pytorch import NamedCall, export
from bench.zoo.text import CACHES

ANY_LENGTH = {0: "batch", 1: "tokens"}


def write_encoder(repository: str, path: Path, dynamo: bool = False) -> None:
    example = MODELS["bert-base"].inputs(batch=3, tokens=16)
    outputs = ["last_hidden_state", "pooler_output"]
    network = NamedCall(transformers.AutoModel.from_pretrained(repository), list(example), outputs)
    export(network, path, example, dict.fromkeys(example, ANY_LENGTH), outputs, dynamo)


def write_classifier(repository: str, path: Path) -> None:
    example = MODELS["reranker"].inputs(batch=3, tokens=16)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(repository)
    network = NamedCall(model, list(example), ["logits"])
    export(network, path, example, dict.fromkeys(example, ANY_LENGTH), ["logits"])


class CachedDecoder(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        logits = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def write_decoder(name: str, repository: str, path: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        repository, attn_implementation="eager", dtype=torch.float32
    )
    state = CACHES[name].state
    axes = {
        "input_ids": ANY_LENGTH,
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": ANY_LENGTH,
    } | {past: {0: "batch", 2: "past"} for past in state}
    example = MODELS[name].inputs(batch=2, tokens=3, past=5)
    export(CachedDecoder(model), path, example, axes, ["logits", *state.values()])


WRITERS: dict[str, Writer] = {
    "minilm": partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-dynamo": partial(write_encoder, "sentence-transformers/all-MiniLM-L6-v2", dynamo=True),
    "bert-base": partial(write_encoder, "google-bert/bert-base-uncased"),
    "reranker": partial(write_classifier, "cross-encoder/ms-marco-MiniLM-L6-v2"),
    "distilgpt2": partial(write_decoder, "distilgpt2", "distilbert/distilgpt2"),
    "smollm2": partial(write_decoder, "smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct"),
}
