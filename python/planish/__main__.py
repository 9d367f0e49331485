"""The `planish` command, also run as `python -m planish`."""

import signal
import sys

from planish import _native


def main() -> int:
    # Python's handlers would wait until the command had ended, and it ignores a closed pipe.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.run_program(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
