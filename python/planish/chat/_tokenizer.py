import re
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

import tokenizers

from planish import _entry
from planish._errors import error

# Where text is cut before it is encoded. No text has it by chance.
_CUT = f"\ue000{secrets.token_hex(8)}\ue000"
_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"


class Tokenizer:
    """A folder's tokenizer.json, through the `tokenizers` package."""

    def __init__(self, folder: _entry.Path) -> None:
        path = Path(folder, "tokenizer.json")
        if not path.is_file():
            raise error("file_not_found", f"{path} does not exist")
        try:
            loaded = tokenizers.Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
            # Before 1.0, which the transformers package still requires, it is ready as it is.
            self._native = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as cause:  # The package raises no narrower class.
            raise error("invalid_model", f"{path} is not a tokenizer: {cause}") from None
        added = self._native.get_added_tokens_decoder().values()
        special = [re.escape(token.content) for token in added if token.special and len(token.content) > 1]
        self._special = re.compile(f"(?=(?:{'|'.join(special)}))(.)" if special else "(?!)(.)", re.DOTALL)

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """Special tokens that the text spells out become those tokens, except in parts that were quoted."""
        if _CUT in text and add_special_tokens:
            raise error("invalid_option", "quoted text is encoded with add_special_tokens=False")
        pieces = (
            self._native.encode(piece, add_special_tokens=add_special_tokens) for piece in text.split(_CUT)
        )
        return [token for piece in pieces for token in piece.ids]

    def quote(self, text: str) -> str:
        """Marks a user's text so that `encode` takes a special token in it as ordinary characters."""
        return self._special.sub(rf"\1{_CUT}", text)

    def decode(self, tokens: Iterable[int]) -> str:
        """Special tokens are left out."""
        return str(self._native.decode(list(tokens), skip_special_tokens=True))

    def stream(self, tokens: Iterable[int]) -> Iterator[str]:
        """Decodes tokens as they come. A character that takes several is held back until it is whole."""
        # A token's text can depend on the one before it, as its leading space does.
        before: list[int] = []
        pending: list[int] = []
        for token in tokens:
            pending.append(token)
            piece = self.decode(before + pending)[len(self.decode(before)) :]
            if piece and not piece.endswith(_INCOMPLETE):
                before, pending = pending, []
                yield piece
        if rest := self.decode(before + pending)[len(self.decode(before)) :]:
            yield rest
