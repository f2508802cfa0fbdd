"""Runs a command in a temporary lab, then ends every process that either of them started."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

LAB = str(Path(__file__).with_name("lab"))
PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 5
SCRIPT = '"$0" up "$1" && . "$1/env" && shift && exec "$@"'


def children() -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b") ")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def end_descendants() -> None:
    """Each killed child leaves its own children to us, so repeat until there are none."""
    while pids := children():
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        for pid in pids:
            os.waitpid(pid, 0)


def supervise(command: list[str]) -> int:
    """Returns the command's exit status, as a shell would report it."""
    child = os.spawnvp(os.P_NOWAIT, command[0], command)

    def pass_on(number: int, _frame: object) -> None:
        if number != signal.SIGALRM:
            signal.alarm(GRACE_SECONDS)
        os.kill(child, signal.SIGKILL if number == signal.SIGALRM else number)

    handled = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM)
    for number in handled:
        signal.signal(number, pass_on)
    # Orphans are reaped on the way; the child only once no handler can signal its id.
    while (exited := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)) and exited.si_pid != child:
        os.waitpid(exited.si_pid, 0)
    for number in handled:
        signal.signal(number, signal.SIG_IGN)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status if status >= 0 else 128 - status


def main() -> int:
    # Orphaned descendants become our children, however they detached themselves.
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        sys.exit("lab: cannot adopt orphaned processes on this kernel")
    # Python ignores SIGPIPE, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with tempfile.TemporaryDirectory(prefix="osimage-lab.") as directory:
        try:
            return supervise(["bash", "-c", SCRIPT, LAB, directory, *sys.argv[1:]])
        finally:
            end_descendants()
            subprocess.run([LAB, "down", directory], check=False)


sys.exit(main())
