import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from planish._errors import error


class ChatTemplate:
    """Lays out messages as a model was trained to read them. A stranger wrote it, so it is sandboxed."""

    def __init__(self, folder: Path) -> None:
        config = _read_config(folder / "tokenizer_config.json")
        own_file = folder / "chat_template.jinja"
        source = (
            own_file.read_text(encoding="utf-8-sig") if own_file.is_file() else config.get("chat_template")
        )
        if isinstance(source, list):
            source = next((named["template"] for named in source if named["name"] == "default"), None)
        if not isinstance(source, str):
            raise error(
                "invalid_model",
                f"{folder} has no chat template, in chat_template.jinja or tokenizer_config.json",
            )

        # These tags only mark the answers, for training.
        source = re.sub(
            r"(\{%-?\s*)(end)?generation\b", lambda tag: tag[1] + ("endif" if tag[2] else "if true"), source
        )
        # Templates are written for these settings, and for these names.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **options: json.dumps(
            value, **{"ensure_ascii": False, **options}
        )
        names = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and token is not None
        }
        names.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))
        try:
            self._template = environment.from_string(source, names)
        except TemplateError as cause:
            raise error("invalid_model", f"the chat template of {folder} is not valid: {cause}") from None

    def render(self, messages: list[dict[str, str]]) -> str:
        """The text that the model's answer is to follow."""
        try:
            return self._template.render(messages=messages, add_generation_prompt=True)
        except TemplateError as cause:
            raise error("invalid_input", f"the chat template failed: {cause}") from None


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (TypeError, ValueError) as cause:
        raise error("invalid_model", f"{path} is not a valid configuration: {cause}") from None


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
