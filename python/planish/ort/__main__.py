"""Runs a Python program with Planish in onnxruntime's place.

python -m planish.ort program.py [ARGUMENT...]
python -m planish.ort -m module [ARGUMENT...]
"""

import os
import runpy
import sys

from planish.ort import install


def main(arguments: list[str]) -> None:
    is_module = arguments[:1] == ["-m"]
    arguments = arguments[1:] if is_module else arguments
    if not arguments or arguments[0].startswith("-"):
        asked = arguments[:1] in (["-h"], ["--help"])
        print(__doc__, file=sys.stdout if asked else sys.stderr)
        sys.exit(0 if asked else 2)
    if not is_module and not os.path.exists(arguments[0]):
        print(f"error: {arguments[0]} does not exist", file=sys.stderr)
        sys.exit(2)
    install()
    sys.argv = arguments
    if is_module:
        runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
    else:
        # As when Python runs it: its own folder is searched first, and the current one is not.
        sys.path[0] = os.path.dirname(os.path.realpath(arguments[0]))
        runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
