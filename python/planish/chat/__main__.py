"""A chat in the terminal: python -m planish.chat FOLDER."""

import argparse
import re
import sys
from typing import Any

from planish import Error
from planish.chat import Chat

# A model's text must not reach the terminal as commands.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def parse_arguments() -> dict[str, Any]:
    parser = argparse.ArgumentParser(
        prog="python -m planish.chat",
        description="Answers each line. Ctrl-C stops an answer, /reset starts again, and Ctrl-D ends.",
    )
    parser.add_argument("folder", help="from onnxruntime-genai's builder or from optimum")
    parser.add_argument("--system", help="the first message")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--kv-cache-type", choices=["fp32", "fp16", "int8"], default="fp32")
    parser.add_argument("--max-tokens", type=int, help="of each answer")
    parser.add_argument("--temperature", type=float, help="0 chooses the likeliest token")
    parser.add_argument("--top-k", type=int)
    parser.add_argument("--top-p", type=float)
    parser.add_argument("--repetition-penalty", type=float)
    parser.add_argument("--seed", type=int)
    return vars(parser.parse_args())


def answer(chat: Chat, question: str, options: dict[str, Any]) -> None:
    try:
        for piece in chat.reply(question, **options):
            print(CONTROL_CHARACTERS.sub("", piece), end="", flush=True)
    except KeyboardInterrupt:
        pass
    print(flush=True)


def main() -> int:
    options = parse_arguments()
    try:
        chat = Chat(**{name: options.pop(name) for name in ("folder", "system", "threads", "kv_cache_type")})
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    status = 0
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "").strip()
            if line == "/reset":
                chat.reset()
            elif line:
                answer(chat, line, options)
        except (EOFError, KeyboardInterrupt):
            return status
        except Error as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1


if __name__ == "__main__":
    sys.exit(main())
