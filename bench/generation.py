"""Text generation in int4, beside onnxruntime-genai and llama.cpp's Q4_0."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bench import memory, timing
from bench.finding import Finding
from bench.generators import Generate, genai_generator, llama_generator, planish_generator
from bench.latency import Settings
from bench.units import size
from bench.zoo import language
from bench.zoo.text import WORD_IDS

GENAI, LLAMA, OURS, OURS_FP16 = "genai", "llama.cpp", "Planish", "with an fp16 cache"
# By the length of the prompt: the least ratio to genai.
PREFILL_TARGETS = {512: 2.0, 2000: 1.7}
DECODING_TARGETS = {64: 1.5, 2000: 1.5}
LLAMA_TARGET = 1.5
DECODED_TOKENS = 32
MAX_DRAFT_COST = 0.03

# llama.cpp counts with whichever of its two settings is faster.
CONTENDERS: dict[tuple[str, int], Callable[[str, int], Generate]] = {
    (OURS, 0): planish_generator,
    (OURS_FP16, 0): partial(planish_generator, kv_cache_type="fp16"),
    (GENAI, 0): genai_generator,
    (LLAMA, 0): partial(llama_generator, flash_attention=False),
    (LLAMA, 1): partial(llama_generator, flash_attention=True),
}

PASSAGE = (
    "The harbour at Kessing freezes over in the second week of December, and stays shut until the thaw in "
    "March. During those months the ferry lies in dry dock, where its crew scrape the hull, replace the "
    "worn bearings and repaint the cabins. Post and groceries reach the island by a small aeroplane on "
    "Tuesdays and Fridays, if the wind allows it. The school closes early, because the older children help "
    "to cut ice for the summer."
)
CODE = (
    "def total_price(items, tax):\n    total = 0\n    for item in items:\n        if item.quantity > 0:\n"
    "            total += item.price * item.quantity\n    return round(total * (1 + tax), 2)\n"
)
QUOTING_TASKS = [
    f"Repeat this text exactly.\n\n{PASSAGE}",
    f"{PASSAGE}\n\nWhat happens to the ferry in winter? Quote the text.",
    f"Rename the function to order_cost, and change nothing else.\n\n{CODE}",
]
OPEN_TASKS = [
    "Tell a story about a lighthouse.",
    "Why is the sky blue?",
    "Give me advice on learning to swim.",
]
TASK_TOKENS = 128
DRAFT_SECONDS = 20


def prompt_of(length: int) -> list[int]:
    return list(map(int, np.random.default_rng(0).integers(*WORD_IDS, size=length)))


def rates(generate: Generate, length: int) -> tuple[float, float]:
    """Tokens a second: of the prompt, up to the first new token; and of the tokens after that."""
    timing.wait_until_idle()
    start = time.perf_counter()
    tokens = generate(prompt_of(length), 1 + DECODED_TOKENS)
    next(tokens)
    first = time.perf_counter()
    decoded = len(list(tokens))
    return length / (first - start), decoded / (time.perf_counter() - first)


def compared(what: str, speeds: dict[tuple[str, int], float], genai_target: float) -> Iterator[Finding]:
    best = {name: max(speed for (other, _), speed in speeds.items() if other == name) for name, _ in speeds}
    figures = ", ".join(f"{name} {speed:.0f}" for name, speed in best.items())
    to_genai, to_llama = best[OURS] / best[GENAI], best[OURS] / best[LLAMA]
    yield Finding(
        what,
        f"{to_genai:.2f}x and {to_llama:.2f}x. Tokens a second: {figures}",
        f"{genai_target}x genai and {LLAMA_TARGET}x llama.cpp",
        to_genai >= genai_target and to_llama >= LLAMA_TARGET,
    )


def speed(model: str, threads: int) -> Iterator[Finding]:
    contenders = {key: make(model, threads) for key, make in CONTENDERS.items()}
    for generate in contenders.values():
        rates(generate, min(DECODING_TARGETS))
    for length in sorted({*PREFILL_TARGETS, *DECODING_TARGETS}):
        rounds = [
            {key: rates(run, length) for key, run in contenders.items()} for _ in range(timing.MIN_ROUNDS)
        ]
        for phase, (title, targets) in enumerate(
            (("prefill of", PREFILL_TARGETS), ("decoding at", DECODING_TARGETS))
        ):
            if length in targets:
                speeds = {key: statistics.median(turn[key][phase] for turn in rounds) for key in contenders}
                yield from compared(f"{model}, {title} {length}, threads: {threads}", speeds, targets[length])


def peak_memory(contender: tuple[str, int], model: str, length: int) -> int:
    list(CONTENDERS[contender](model, 2)(prompt_of(length), DECODED_TOKENS))
    return memory.status_bytes("VmHWM")


def footprint(model: str) -> Iterator[Finding]:
    for length in DECODING_TARGETS:
        keys = [(OURS, 0), (OURS_FP16, 0), (GENAI, 0), (LLAMA, 1)]
        peaks = {key[0]: memory.in_fresh_process(peak_memory, key, model, length) for key in keys}
        figures = ", ".join(f"{name} {size(peak)}" for name, peak in peaks.items())
        yield Finding(
            f"{model}, peak memory at {length} tokens", figures, "below genai's", peaks[OURS] < peaks[GENAI]
        )


def drafting(model: str, threads: int) -> Iterator[Finding]:
    from planish.chat import Chat

    chats = {
        draft: Chat(language.genai_folder(model, "int4"), threads=threads, draft=draft)
        for draft in (False, True)
    }

    def decoding_seconds(chat: Chat, tasks: list[str], temperature: float) -> float:
        seconds = 0.0
        for task in tasks:
            chat.reset()
            chat.generator.reset()
            pieces = chat.reply(task, max_tokens=TASK_TOKENS, temperature=temperature, seed=0)
            next(pieces)
            seconds += timing.elapsed(partial(list, pieces))
        return seconds

    # Greedy text from a small model soon repeats itself, which would hide what wrong drafts cost.
    kinds = (("quote their input", QUOTING_TASKS, 0, 1), ("do not", OPEN_TASKS, 1, 1 / (1 + MAX_DRAFT_COST)))
    for title, tasks, temperature, least in kinds:
        samplers = {
            draft: partial(decoding_seconds, chat, tasks, temperature) for draft, chat in chats.items()
        }
        times = timing.alternate(samplers, DRAFT_SECONDS)
        gain = times[False] / times[True]
        what = f"{model}, drafts on tasks that {title}, threads: {threads}"
        yield Finding(what, f"{gain:.2f}x", f"{least:.2f}x", gain >= least)


def generation(model: str, settings: Settings) -> Iterator[Finding]:
    for threads in settings.threads:
        yield from speed(model, threads)
    yield from footprint(model)
    yield from drafting(model, max(settings.threads))
