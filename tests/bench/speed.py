"""How fast images load."""

import os
from functools import partial

from controller import Controller, managed
from glance import Glance
from measure import Run, at_least, at_most, best, shell
from sample import MIB, SIZE, UNPACK, digest, disk
from servers import Server

FLOOR_TARGETS = {"raw": 1.15, "gz": 1.15, "xz": 1.4, "bz2": 1.1}


def against_floor(rounds: int, method: str, targets: dict[str, float], label: str = "", size: int = SIZE) -> None:
    server, glance, raw = Server(), Glance(), disk("raw", size)
    sha512 = digest(raw.path, "sha512")
    with Controller() as controller:
        for codec, target in targets.items():
            file = disk(codec, size)
            ours, curl, unpack = best(
                rounds,
                partial(controller.load_and_delete, [managed(file, server.url(file), method)], sha512),
                partial(glance.upload, raw.path, method),
                partial(shell, f"{UNPACK[codec]} '{file.path}' >/dev/null"),
            )
            slower, name = max((curl, "Glance"), (unpack, UNPACK[codec]), key=lambda pair: pair[0].seconds)
            at_most(f"{codec} by {method}{label}", ours, Run(slower.seconds), target, f" ({name})")
            # An import cannot begin until the last byte is unpacked.
            if curl.importing and unpack.seconds > curl.seconds - curl.importing:
                in_turn = Run(unpack.seconds + curl.importing)
                at_most(f"{codec} by {method}", ours, in_turn, None, f" ({UNPACK[codec]}, then the import)")


def upload(rounds: int) -> None:
    """Apply to Available by `file`, against the slower of Glance and the unpacker."""
    against_floor(rounds, "file", FLOOR_TARGETS)


def large(rounds: int) -> None:
    """The same with a 1 GiB image, where the calls before and after the upload count for less."""
    against_floor(rounds, "file", {codec: FLOOR_TARGETS[codec] for codec in ("raw", "gz", "xz")}, ", 1 GiB", 1024 * MIB)


def apart(rounds: int) -> None:
    """The same with Glance on a core of its own, as when it runs on another machine."""
    cores, glance = os.sched_getaffinity(0), Glance()
    glance.pin({min(cores)})
    os.sched_setaffinity(0, cores - {min(cores)})  # Inherited by osimage and curl.
    try:
        against_floor(rounds, "file", {codec: FLOOR_TARGETS[codec] for codec in ("raw", "gz")}, ", cores apart")
    finally:
        glance.pin(cores)
        os.sched_setaffinity(0, cores)


def glance_direct(rounds: int) -> None:
    """The same by glance-direct, with curl staging and then importing."""
    against_floor(rounds, "glance-direct", FLOOR_TARGETS)


def pipeline(rounds: int) -> None:
    """The transfer crate alone, against a shell pipeline that does the same work."""
    server, sha512 = Server(), digest(disk("raw").path, "sha512")
    for codec, unpack in [*UNPACK.items(), ("bz2", "lbzip2 -dc")]:
        file = disk(codec)
        ours = f"exec pipe {server.url(file)} {codec.replace('raw', 'none')} {file.sha256} {server.sink}"
        hashes = "tee >(openssl sha256 >&3) >(openssl sha512 >&3)"
        if codec != "raw":
            hashes = f"tee >(openssl sha256 >&3) | {unpack} | tee >(openssl sha512 >&3)"
        # `cat` ends only when both hashes have been written.
        theirs = f"{{ curl -fsS {server.url(file)} | {hashes} | curl -fsS -H Expect: -T - {server.sink}x; }} 3>&1 | cat"
        runs = best(rounds, partial(shell, ours, sha512, watch_memory=True), partial(shell, theirs, sha512))
        at_most(f"{codec}, transfer alone", runs[0], runs[1], None if "lbzip2" in unpack else 1.0, f" ({unpack})")


def mirrors(rounds: int) -> None:
    """Slow mirrors: many images at once, and many connections for one."""
    server, small, big = Server(), disk("raw", 2 * MIB), disk("raw", 96 * MIB)
    with Controller() as controller:
        slow = managed(small, server.url(small, takes=4))
        load = partial(controller.load_and_delete, sha512=digest(small.path, "sha512"))
        together, in_turn = best(
            rounds, lambda: load([slow] * 16), lambda: Run(sum(load([slow]).seconds for _ in range(16)))
        )
        at_least("16 images, 4 s each", together, in_turn, 5.5)

        load = partial(controller.load_and_delete, sha512=digest(big.path, "sha512"))
        specs = (managed(big, server.url(big, rate=8 * MIB, ranges=ranges)) for ranges in ("yes", "no"))
        ranged, single = best(rounds, *(partial(load, [spec]) for spec in specs))
        at_least("96 MiB at 8 MiB/s a connection", ranged, single, 3)


def web_download(rounds: int) -> None:
    """A small web-download, where all the time is overhead."""
    server, glance, file = Server(), Glance(), disk("raw", 2 * MIB)
    with Controller() as controller:
        load = partial(controller.load_and_delete, [managed(file, server.url(file), "web-download")])
        ours, theirs = best(
            rounds, partial(load, digest(file.path, "sha512")), partial(glance.web_download, server.url(file))
        )
        at_most("2 MiB by web-download", ours, theirs, 3)
