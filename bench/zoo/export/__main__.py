"""Exports or downloads models into the cache, unless they are there already."""

import argparse
import sys
import tempfile
from pathlib import Path

import torch

from bench.zoo.export import classical, detection, packaged, quantized, speech, text, vision
from bench.zoo.model import cached_path

WRITERS = {
    name: writer
    for family in (vision, detection, text, speech, classical, quantized, packaged)
    for name, writer in family.WRITERS.items()
}


def write(name: str) -> None:
    path = cached_path(name)
    if path.exists():
        return
    print(f"Preparing {path}", file=sys.stderr)
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        WRITERS[name](draft)
        draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.zoo.export", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"default: {', '.join(WRITERS)}")
    names = parser.parse_args().models or list(WRITERS)
    if unknown := [name for name in names if name not in WRITERS]:
        parser.error(f"unknown model {', '.join(unknown)}; choose from {', '.join(WRITERS)}")
    for name in names:
        write(name)


if __name__ == "__main__":
    main()
