"""Prints the words that are spoken in a WAV file.

pip install '.[chat]' soundfile
optimum-cli export onnx --model openai/whisper-tiny whisper-tiny
python examples/whisper/transcribe.py whisper-tiny speech.wav
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

import planish
from planish.chat import Tokenizer

# Whisper hears 30 seconds at 16 kHz, as a frame of 25 ms every 10 ms.
SAMPLE_RATE = 16000
WINDOW_SAMPLES = 30 * SAMPLE_RATE
FRAME, HOP = 400, 160

Floats = NDArray[np.float32]


def read_audio(path: Path) -> Floats:
    """One channel at Whisper's rate. Cutting or padding the spectrum resamples it without aliasing."""
    with path.open("rb") as file:
        channels, rate = soundfile.read(file, always_2d=True)
    count = len(channels) * SAMPLE_RATE // rate
    if count == 0:
        return np.zeros(0, np.float32)
    return np.asarray(np.fft.irfft(np.fft.rfft(channels.mean(1)), count) * count / len(channels), np.float32)


def mel_filters(bands: int) -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above."""
    knee, growth = 15, np.log(6.4) / 27
    mels = np.linspace(0, knee + np.log(SAMPLE_RATE / 2000) / growth, bands + 2)
    edges = 1000 * np.where(mels < knee, mels / knee, np.exp(growth * (mels - knee)))
    frequencies = np.fft.rfftfreq(FRAME, 1 / SAMPLE_RATE)
    corners = (edges[band : band + 3] for band in range(bands))
    return np.array([np.interp(frequencies, three, [0, 2 / np.ptp(three), 0]) for three in corners])


def log_mel(audio: Floats, bands: int) -> Floats:
    """[bands, 3000], of at most one window."""
    padded = np.pad(np.pad(audio, (0, WINDOW_SAMPLES - len(audio))), FRAME // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[:WINDOW_SAMPLES:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return np.ascontiguousarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)


def transcribe(folder: Path, audio: Floats, language: str) -> None:
    generator, tokenizer = planish.Generator(folder), Tokenizer(folder)
    bands = json.loads((folder / "config.json").read_bytes())["num_mel_bins"]
    names = ["startoftranscript", language, "transcribe", "notimestamps"]
    prompt = tokenizer.encode("".join(f"<|{name}|>" for name in names), add_special_tokens=False)
    if len(prompt) != len(names):
        sys.exit(f"error: the model has no language {language!r}")
    # A word that straddles two windows may be lost. Whisper's timestamps would avoid that.
    for start in range(0, len(audio), WINDOW_SAMPLES):
        generator.encode({"input_features": log_mel(audio[start : start + WINDOW_SAMPLES], bands)[None]})
        for piece in tokenizer.stream(generator.generate(prompt)):
            print(piece, end="", flush=True)
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a multilingual Whisper, as optimum exports it")
    parser.add_argument("recording", type=Path)
    parser.add_argument("--language", default="en")
    arguments = parser.parse_args()
    try:
        transcribe(arguments.folder, read_audio(arguments.recording), arguments.language)
    except soundfile.LibsndfileError as error:
        sys.exit(f"error: {arguments.recording}: {error.error_string}")
    except (planish.Error, OSError) as error:
        sys.exit(f"error: {error}")
