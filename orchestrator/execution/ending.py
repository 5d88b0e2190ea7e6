"""Leaving no process behind, however the driver ends.

`ray.shutdown` takes seconds and aborts threads that still wait on Ray, and after a SIGKILL Ray's processes
live on for a minute. So a watchdog waits for the driver to end, and kills all that carries its mark.
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

MARK = "ORCHESTRATOR_PRIVATE_RAY"
_watchdogs: list["subprocess.Popen[bytes]"] = []


def start_watchdog(scratch: Path) -> None:
    """Have every process that is started from now on killed when this one ends, and the folder removed."""
    command = [sys.executable, "-m", __name__, str(scratch), str(os.getpid())]
    quiet = subprocess.DEVNULL
    _watchdogs.append(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
    )
    # Without SPT_NOENV, Ray overwrites a process's environment when it sets its title.
    os.environ.update({MARK: str(scratch), "SPT_NOENV": "1"})


def exit_with_ray(status: int) -> NoReturn:
    """End this process, after its private Ray. A cluster ends this driver's workers by itself."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    with suppress(OSError):
        sys.stdout.flush()
    for stream in (1, 2):  # Ray's threads will complain of what follows
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    for watchdog in _watchdogs:
        watchdog.communicate()
    os._exit(status)


def _watch(scratch: str, driver: int) -> None:
    sys.stdin.read()  # the pipe closes when the driver asks, or dies
    seen = {driver}
    while found := [
        process for process in psutil.process_iter() if process.pid not in seen and _mark(process) == scratch
    ]:
        for process in found:
            seen.add(process.pid)
            with suppress(psutil.Error):
                process.kill()
    shutil.rmtree(scratch, ignore_errors=True)


def _mark(process: psutil.Process) -> str | None:
    with suppress(psutil.Error):
        return process.environ().get(MARK)
    return None


if __name__ == "__main__":
    _watch(sys.argv[1], int(sys.argv[2]))
