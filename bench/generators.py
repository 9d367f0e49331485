"""Planish and its peers as greedy generators of tokens, each at its best settings."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bench.zoo import language

# Takes a prompt and a count, and yields that many tokens. Each call starts afresh.
Generate = Callable[[Sequence[int], int], Iterator[int]]

LLAMA_CONTEXT = 2304


def planish_generator(
    model: str, threads: int, precision: str = "int4", kv_cache_type: str = "fp32"
) -> Generate:
    import planish

    folder = language.genai_folder(model, precision)
    # What a model makes of random tokens repeats itself, so drafts would flatter it.
    generator = planish.Generator(folder, threads=threads, draft=False, kv_cache_type=kv_cache_type)

    def generate(prompt: Sequence[int], count: int) -> Iterator[int]:
        generator.reset()
        return generator.generate(prompt, count, temperature=0, stop=[])

    return generate


def genai_generator(model: str, threads: int, precision: str = "int4") -> Generate:
    folder = language.genai_folder(model, precision)
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    session = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": session}}))
    opened = genai.Model(config)

    def generate(prompt: Sequence[int], count: int) -> Iterator[int]:
        options = genai.GeneratorParams(opened)
        # It takes the memory for the longest text at once.
        length = len(prompt) + count
        options.set_search_options(max_length=length, min_length=length, do_sample=False)
        generator = genai.Generator(opened, options)
        generator.append_tokens(np.array(prompt, np.int32))
        for _ in range(count):
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return generate


def llama_generator(model: str, threads: int, flash_attention: bool) -> Generate:
    path = language.gguf_q4_0(model)
    sys.path.append(str(language.packages_for("llama")))
    import llama_cpp

    llama = llama_cpp.Llama(
        str(path),
        n_ctx=LLAMA_CONTEXT,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=flash_attention,
        verbose=False,
    )

    def generate(prompt: Sequence[int], count: int) -> Iterator[int]:
        llama.reset()
        tokens = list(prompt)
        for _ in range(count):
            llama.eval(tokens)
            logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(llama.ctx, -1), (llama.n_vocab(),))
            tokens = [int(logits.argmax())]
            yield tokens[0]

    return generate
