"""Text generation, on token ids."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from planish import _logging, _native
from planish._entry import Path, ProgressCallback, Source, build_options, parse
from planish._errors import error
from planish._native import Network
from planish._options import count, integer


class Generator:
    """A language model and one sequence of tokens, for one caller at a time."""

    def __init__(
        self,
        source: Source | Network,
        *,
        threads: int | None = None,
        kv_cache_type: str = "fp32",
        context_length: int | None = None,
        draft: bool = True,
        data_folder: Path | None = None,
        progress: ProgressCallback | None = None,
        **options: Any,
    ) -> None:
        """Opens a folder from onnxruntime-genai's builder or from optimum, or a bare decoder.

        kv_cache_type: "fp32"; or "fp16" or "int8", which save memory and time, and change the results.
        context_length: the most tokens that the model takes; by default, what its configuration says.
        draft: whether to guess tokens from earlier text, and check them in one step. No token changes.
        options: those of `build`.
        """
        _logging.follow_level()
        if isinstance(source, Network) or (isinstance(source, str | os.PathLike) and data_folder is None):
            model = source
        else:
            model = parse(source, data_folder=data_folder)
        self._native = _native.Generator.open(
            model,
            build_options(**options),
            progress,
            count(threads or 0, "threads"),
            kv_cache_type,
            integer(context_length or 0, "context_length"),
            bool(draft),
        )
        # Tells the iterator of the latest call from earlier ones.
        self._text = object()

    @property
    def vocabulary_size(self) -> int:
        return self._native.vocabulary_size()

    @property
    def context_length(self) -> int | None:
        """None if there is no known limit."""
        return self._native.context_length() or None

    @property
    def tokens(self) -> list[int]:
        """The prompts and all that was generated, in order."""
        return self._native.tokens()

    def encode(self, inputs: Mapping[str, Any]) -> None:
        """Runs the encoder, and forgets the tokens held. Until `reset`, prompts are then the decoder's."""
        self._native.encode(inputs)

    def generate(
        self,
        prompt_ids: Iterable[int] = (),
        max_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop: Iterable[int] | None = None,
    ) -> Iterator[int]:
        """Adds the prompt to the tokens held, and yields those that follow, each as soon as it is known.

        What is None is taken from the model's configuration. A later call on the generator ends the iterator.

        temperature: 0 chooses the likeliest token.
        stop: tokens that end the text, and are not yielded; [] for none.
        """
        self._native.start(
            _token_ids(prompt_ids, "the prompt"),
            None if max_tokens is None else integer(max_tokens, "max_tokens"),
            None if temperature is None else float(temperature),
            None if top_k is None else integer(top_k, "top_k"),
            None if top_p is None else float(top_p),
            None if repetition_penalty is None else float(repetition_penalty),
            None if seed is None else count(seed, "the seed"),
            None if stop is None else _token_ids(stop, "stop"),
        )
        self._text = object()
        return self._stream(self._text)

    def rewind(self, length: int) -> None:
        """Keeps the first `length` tokens, and what was computed for them."""
        self._native.rewind(integer(length, "the length"))

    def reset(self) -> None:
        """Forgets every token, and what the encoder has read."""
        self._native.reset()

    def cancel(self) -> None:
        """Makes the generation in progress fail with the code "cancelled". Any thread may call it."""
        self._native.cancel()

    def _stream(self, text: object) -> Iterator[int]:
        while text is self._text and (token := self._native.next()) is not None:
            yield token


def _token_ids(given: Iterable[int], what: str) -> list[int]:
    try:
        ids = [item.__index__() for item in given]
    except (AttributeError, TypeError):
        ids = None
    if ids is None or isinstance(given, str | bytes):
        raise error("invalid_input", f"{what} must be a flat sequence of token ids, not {given!r:.80}")
    if outside := [token for token in ids if not -(2**63) <= token < 2**63]:
        raise error("invalid_input", f"{what} has the token {outside[0]}, which is outside the vocabulary")
    return ids
