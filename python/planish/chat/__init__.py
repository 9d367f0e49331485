"""A conversation with a language model, in text. It needs the extra `planish[chat]`.

for text in planish.chat.Chat(folder).reply("Hello"):
    print(text, end="")
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from planish import _entry
from planish._generator import Generator

try:
    from planish.chat._template import ChatTemplate
    from planish.chat._tokenizer import Tokenizer
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        f"planish.chat needs {missing.name}: pip install 'planish[chat]'", name=missing.name
    ) from None

__all__ = ["Chat", "Tokenizer"]


class Chat:
    """The messages so far, and a generator that has read them."""

    def __init__(self, folder: _entry.Path, *, system: str | None = None, **options: Any) -> None:
        """Opens a model's folder, which must have its tokenizer.json and a chat template.

        system: the first message, in place of any that the template has.
        options: those of `Generator`.
        """
        self.tokenizer = Tokenizer(folder)
        self._template = ChatTemplate(Path(folder))
        self.generator = Generator(folder, **options)
        self._opening = [] if system is None else [{"role": "system", "content": system}]
        # A caller may edit these. A reply reads only what has changed since the last one.
        self.messages: list[dict[str, str]] = []
        self.reset()

    def reset(self) -> None:
        """Starts a new conversation."""
        self.messages = [dict(message) for message in self._opening]

    def reply(self, text: str, **options: Any) -> Iterator[str]:
        """Yields the answer in pieces. Both join `messages` with the first piece, or at the end if none.

        options: those of `Generator.generate`.
        """
        question = {"role": "user", "content": text}
        quoted = [
            {**message, "content": self.tokenizer.quote(message["content"])}
            for message in (*self.messages, question)
        ]
        prompt = self.tokenizer.encode(self._template.render(quoted), add_special_tokens=False)
        held = self.generator.tokens
        shared = next(
            (i for i, (a, b) in enumerate(zip(held, prompt, strict=False)) if a != b),
            min(len(held), len(prompt)),
        )
        self.generator.rewind(shared)
        return self._answer(question, self.generator.generate(prompt[shared:], **options))

    def _answer(self, question: dict[str, str], tokens: Iterator[int]) -> Iterator[str]:
        answer = {"role": "assistant", "content": ""}
        for piece in self.tokenizer.stream(tokens):
            if not answer["content"]:
                self.messages += [question, answer]
            answer["content"] += piece
            yield piece
        if not answer["content"]:
            self.messages += [question, answer]
