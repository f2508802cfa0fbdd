"""How memory, calls and time grow with the size and number of images."""

import hashlib
import math
import time
from collections.abc import Callable

from controller import Controller, managed
from glance import Glance
from measure import Run, peak_mib, report, shell
from sample import MIB, SIZE, digest, disk
from servers import Server

RESYNC_SECONDS = 90
IDLE_SECONDS = 30
# Several, since a heap can grow with each.
RESYNCS = 3


def memory(_rounds: int) -> None:
    """Peak memory for a huge image, and for eight xz transfers at once."""
    server = Server()
    for codec in ("gz", "xz"):
        file, runs = disk(codec), []
        data = file.path.read_bytes()
        for gib in (2, 20):
            # Both codecs allow one stream after another.
            repeat, hasher = (gib << 30) // SIZE, hashlib.sha256()
            for _ in range(repeat):
                hasher.update(data)
            script = f"exec pipe '{server.url(file, repeat=repeat)}' {codec} {hasher.hexdigest()} {server.sink}"
            runs.append(shell(script, f"{gib << 30} ", watch_memory=True))
        ratio = runs[1].peak_mib / runs[0].peak_mib
        report(
            f"20 GiB of {codec}", runs[1], f"{runs[0]} (2 GiB)", f"{ratio:.2f} times the memory", "1.1", ratio <= 1.1
        )

    with Controller() as controller:
        run = controller.load_and_delete([managed(file, server.url(file))] * 8, digest(disk("raw").path, "sha512"))
        report("8 xz images at once", run, "", f"{run.peak_mib:.0f} MiB", "under 256", run.peak_mib < 256)


def until_quiet(count: Callable[[], int]) -> None:
    before = -1
    while before != (before := count()):
        time.sleep(2)


def thousand(_rounds: int) -> None:
    """A thousand available images, each with a published Image: at rest, and in a resync."""
    server, glance, file = Server(), Glance(), disk("raw", MIB // 16)
    with Controller("--default-resync-period=0s") as controller:
        loaded, _ = controller.load([managed(file, server.url(file))] * 1000)
        report("Loading 1,000 images", loaded, "", "", "", None)
        until_quiet(controller.writes)
        controller.stop()

        controller.start(f"--default-resync-period={RESYNC_SECONDS}s")
        until_quiet(glance.calls)
        calls, writes = glance.calls(), controller.writes()
        time.sleep(IDLE_SECONDS)
        calls, writes = glance.calls() - calls, controller.writes() - writes
        report(
            f"1,000 at rest for {IDLE_SECONDS} s",
            f"{calls} Glance calls, {writes} writes",
            "",
            "",
            "none",
            calls + writes == 0,
        )

        calls, events = glance.calls(), controller.watch()
        for _ in range(RESYNCS):
            controller.until(events, 1000, lambda event: bool(event["type"] == "MODIFIED"))
        calls, peak = math.ceil((glance.calls() - calls) / RESYNCS), peak_mib(controller.process.pid)
        report("A resync of 1,000", f"{calls} Glance calls", "", "", "at most 30", 0 < calls <= 30)
        report(f"1,000 through {RESYNCS} resyncs", f"{peak:.0f} MiB at the peak", "", "", "at most 40", peak <= 40)


def ten_thousand(_rounds: int) -> None:
    """Time per object, for objects that import one image, so that Glance is not what is measured."""
    server, file = Server(), disk("raw", MIB // 16)
    with Controller() as controller:
        _, [image] = controller.load([managed(file, server.url(file))])
    spec = {"managementPolicy": "unmanaged", "import": {"id": image["status"]["id"]}}
    each: list[Run] = []
    for count in (1000, 10_000):
        with Controller("--orc-images=off", "--default-resync-period=0s") as controller:
            # In lots, since the watch is not read while objects are created.
            runs = [controller.load([spec] * 500)[0] for _ in range(count // 500)]
        each.append(Run(sum(r.seconds for r in runs) / count, sum(r.cpu for r in runs) / count, runs[-1].peak_mib))
    few, many = (
        f"{1000 * run.seconds:.1f} ms, {1000 * run.cpu:.2f} CPU ms each; {run.peak_mib:.0f} MiB" for run in each
    )
    ratio = each[1].seconds / each[0].seconds
    report("10,000 objects", many, f"{few} (1,000)", f"{ratio:.2f} times the time each", "at most 1.25", ratio <= 1.25)
