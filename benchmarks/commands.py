"""Timing whole commands."""

import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent


def timed(module: str, *arguments: object) -> tuple[float, str]:
    """The wall time and the output of `python -m module`, which must succeed."""
    started = time.perf_counter()
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - started, done.stdout
