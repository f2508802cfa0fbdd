"""Runs contenders in turns, and prints the best run of each."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu: float = 0
    peak_mib: float = 0
    importing: float = 0

    def __str__(self) -> str:
        cpu = f", {self.cpu:.2f} CPU s" if self.cpu else ""
        return f"{self.seconds:.2f} s{cpu}" + (f", {self.peak_mib:.0f} MiB" if self.peak_mib else "")


def timed(work: Callable[[], object]) -> Run:
    began = time.monotonic()
    work()
    return Run(time.monotonic() - began)


def peak_mib(pid: int) -> float:
    with open(f"/proc/{pid}/status") as status:
        return next((int(line.split()[1]) / 1024 for line in status if line.startswith("VmHWM")), 0)


def shell(script: str, expect: str = "", watch_memory: bool = False) -> Run:
    """Fails unless the script succeeds and prints `expect`. `watch_memory` is for one that ends in `exec`."""
    with tempfile.TemporaryFile("w+") as output:
        began, peak = time.monotonic(), 0.0
        process = subprocess.Popen(["bash", "-o", "pipefail", "-c", script], stdout=output)
        # The peak in `wait4` would count this process's own memory, which the child had until its exec.
        while not (ended := os.wait4(process.pid, os.WNOHANG if watch_memory else 0))[0]:
            time.sleep(0.005)
            peak = peak_mib(process.pid) or peak
        seconds, (_, status, usage) = time.monotonic() - began, ended
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        if status or expect not in output.read():
            raise RuntimeError(f"failed or gave the wrong result: {script}")
    return Run(seconds, usage.ru_utime + usage.ru_stime, peak)


def best(rounds: int, *contenders: Callable[[], Run]) -> list[Run]:
    runs = [[contender() for contender in contenders] for _ in range(rounds)]
    return [min(column, key=lambda run: run.seconds) for column in zip(*runs)]


def report(work: str, ours: object, baseline: object, result: str, target: str, met: bool | None) -> None:
    verdict = {True: "met", False: "MISSED", None: ""}[met]
    print(f"| {work} | {ours} | {baseline} | {result} | {target} | {verdict} |", flush=True)


def at_most(work: str, ours: Run, baseline: Run, limit: float | None, note: str = "") -> None:
    ratio = ours.seconds / baseline.seconds
    met = None if limit is None else ratio <= limit
    report(work, ours, f"{baseline}{note}", f"{ratio:.2f} times the time", f"at most {limit}" if limit else "", met)


def at_least(work: str, ours: Run, baseline: Run, speedup: float) -> None:
    ratio = baseline.seconds / ours.seconds
    report(work, ours, baseline, f"{ratio:.1f} times as fast", f"at least {speedup}", ratio >= speedup)
