"""Published voices, Whisper-tiny in two halves, and wav2vec 2.0."""

from functools import partial
from pathlib import Path

import torch
import transformers

from bench.zoo import MODELS
from bench.zoo.export import Writer, download
from bench.zoo.export.pytorch import NamedCall, export

WHISPER = "openai/whisper-tiny"
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def write_whisper_encoder(path: Path) -> None:
    encoder = transformers.WhisperModel.from_pretrained(WHISPER).encoder
    example = MODELS["whisper-encoder"].inputs(batch=2)
    outputs = ["last_hidden_state"]
    network = NamedCall(encoder, list(example), outputs)
    export(network, path, example, {"input_features": {0: "batch"}}, outputs, dynamo=True)


class WhisperDecoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.whisper = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)

    def forward(self, ids: torch.Tensor, audio: torch.Tensor) -> torch.Tensor:
        return self.whisper(decoder_input_ids=ids, encoder_outputs=(audio,), use_cache=False).logits


def write_whisper_decoder(path: Path) -> None:
    axes = {"input_ids": {0: "batch", 1: "tokens"}, "encoder_hidden_states": {0: "batch"}}
    export(WhisperDecoder(), path, MODELS["whisper-decoder"].inputs(batch=2), axes, ["logits"], dynamo=True)


def write_wav2vec2(path: Path) -> None:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    example = MODELS["wav2vec2"].inputs(batch=2)
    axes = {"input_values": {0: "batch", 1: "samples"}}
    export(NamedCall(model, list(example), ["logits"]), path, example, axes, ["logits"])


WRITERS: dict[str, Writer] = {
    "piper": partial(download, "rhasspy/piper-voices", PIPER_VOICE),
    "kokoro": partial(download, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "whisper-encoder": write_whisper_encoder,
    "whisper-decoder": write_whisper_decoder,
    "whisper-merged": partial(download, "Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
    "wav2vec2": write_wav2vec2,
}
