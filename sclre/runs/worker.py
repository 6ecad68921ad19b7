"""`python -m sclre.runs.worker`: a pickled call from standard input, its result to the output."""

import contextlib
import os
import pickle
import sys
import threading


def _exit_with_parent() -> None:
    """The parent holds the pipe open, so it closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    call = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with contextlib.redirect_stdout(sys.stderr):
        result = call()
    sys.stdout.buffer.write(pickle.dumps(result))
