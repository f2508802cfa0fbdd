"""How fast images load."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from controller import managed
from glance import Glance, lab_servers, main_lab
from measure import Contenders, Options, at_least, at_most, in_turns, report, shell
from rivals import ORC, OURS, controllers
from sample import MIB, UNPACK, digest, disk
from servers import Server

# Multiples of the floor. bz2 has its targets against ORC and in `pipeline`.
FILE_TARGETS = {"raw": 1.1, "gz": 1.1, "zstd": 1.1, "xz": 1.35, "bz2": None}
IMPORT_TARGETS = {"raw": 1.15, "gz": 1.15, "zstd": 1.15, "xz": 1.35, "bz2": None}
OVERHEAD_TARGET = 0.15


def against_floor(
    options: Options, method: str, codecs: Iterable[str], label: str = "", home: Path | None = None, orc: bool = False
) -> None:
    """All formats share the rounds, since Glance's floor is the same for each. `home` is another Glance's folder."""
    server, glance, raw = Server(), Glance(home), disk("raw", options.size)
    sha512 = digest(raw.path, "sha512")
    # With a hash to check, `auto` chooses glance-direct.
    curl = partial(glance.upload, raw.path, "file" if method == "file" else "glance-direct", sha512)
    contenders: Contenders = {"Glance": curl}
    gaps = {}
    with controllers(options, server, orc=orc, glance=home) as running:
        for codec in codecs:
            file = disk(codec, options.size)
            for name, controller in running.items():
                if (name, codec) != (ORC, "zstd"):
                    spec = managed(file, server.url(file), method)
                    contenders[f"{name} {codec}"] = partial(controller.load_and_delete, [spec], sha512)
            contenders[UNPACK[codec]] = partial(shell, f"{UNPACK[codec]} '{file.path}' >/dev/null")
            gaps[UNPACK[codec]] = ("Glance", UNPACK[codec])
            gaps[f"{ORC} {codec}"] = (f"{ORC} {codec}", f"{OURS} {codec}")
        runs = in_turns(options, contenders, gaps)

    targets = FILE_TARGETS if method == "file" else IMPORT_TARGETS
    for codec in codecs:
        work, ours = f"{options.size // MIB} MiB of {codec} by {method}{label}", runs[f"{OURS} {codec}"]
        floor = max("Glance", UNPACK[codec], key=lambda name: runs[name].seconds)
        at_most(work, ours, runs[floor], targets[codec], f" (the floor: {floor})")
        for name in running:
            if name != OURS and f"{name} {codec}" in runs:
                at_most(work, ours, runs[f"{name} {codec}"], 1.0 if name == ORC else None, f" ({name})")


def quick(options: Options) -> None:
    """FOR EVERYDAY USE, within ten minutes: upload, overhead, pipeline and web-download, in 3 rounds at most."""
    for part in (upload, overhead, pipeline, web_download):
        part(replace(options, rounds=min(options.rounds, 3)))


def upload(options: Options) -> None:
    """Apply to Available by `file`, against ORC and the floor: the slower of Glance and the unpacker."""
    against_floor(options, "file", FILE_TARGETS, orc=True)


def large(options: Options) -> None:
    """The same with a 1 GiB image, where the calls before and after the upload count for less."""
    upload(replace(options, size=4 * options.size))


def overhead(options: Options) -> None:
    """The time in a load that moves no bytes: a tiny image by `file`, less curl's upload of it."""
    server, glance, file = Server(), Glance(), disk("raw", MIB // 16)
    spec, sha512 = managed(file, server.url(file)), digest(file.path, "sha512")
    with controllers(options, server, orc=False) as running:
        contenders: Contenders = {name: partial(each.load_and_delete, [spec], sha512) for name, each in running.items()}
        _, [loaded] = running[OURS].load([spec])
        like = glance.call("GET", f"/{loaded['status']['id']}")
        running[OURS].delete_all(1)
        contenders["Glance's calls alone"] = partial(glance.checked_upload, file.path, sha512, like)
        contenders["curl"] = partial(glance.upload, file.path, "file", sha512)
        # These runs are short and noisy, so there are more of them.
        runs = in_turns(replace(options, rounds=5 * options.rounds), contenders)
    curl = runs.pop("curl")
    for name, run in runs.items():
        extra = run.seconds - curl.seconds
        target, met = (f"at most {OVERHEAD_TARGET} s", extra <= OVERHEAD_TARGET) if name == OURS else ("", None)
        report(f"64 KiB by file, {name}", run, f"{curl} (curl)", f"{extra:.3f} s more", target, met)


def apart(options: Options) -> None:
    """As upload, with Glance on a core of its own, as when it runs on another machine."""
    cores, glance = os.sched_getaffinity(0), Glance()
    glance.pin({min(cores)})
    os.sched_setaffinity(0, cores - {min(cores)})  # Inherited by osimage and curl.
    try:
        against_floor(options, "file", ("raw", "gz"), ", cores apart")
    finally:
        glance.pin(cores)
        os.sched_setaffinity(0, cores)


def glance_direct(options: Options) -> None:
    """Apply to Available by glance-direct, against curl staging and then importing."""
    against_floor(options, "glance-direct", IMPORT_TARGETS)


def onto(options: Options, store: str) -> None:
    with lab_servers("glance", main_lab(), setting=store) as home:
        against_floor(options, "auto", ("raw", "gz"), f", onto {store}", home)


def ceph(options: Options) -> None:
    """The same by the default method, onto Ceph."""
    onto(options, "rbd")


def s3(options: Options) -> None:
    """The same by the default method, onto S3."""
    onto(options, "s3")


def pipeline(options: Options) -> None:
    """The transfer crate alone, against a shell pipeline that does the same work."""
    server, sha512 = Server(), digest(disk("raw", options.size).path, "sha512")
    for codec, unpack in UNPACK.items():
        file = disk(codec, options.size)
        ours = f"exec pipe {server.url(file)} {codec.replace('raw', 'none')} {file.sha256} {server.sink}"
        hashes = "tee >(openssl sha256 >&3) >(openssl sha512 >&3)"
        if codec != "raw":
            hashes = f"tee >(openssl sha256 >&3) | {unpack} | tee >(openssl sha512 >&3)"
        # `cat` ends only when both hashes have been written.
        theirs = f"{{ curl -fsS {server.url(file)} | {hashes} | curl -fsS -H Expect: -T - {server.sink}x; }} 3>&1 | cat"
        contenders: Contenders = {
            OURS: partial(shell, ours, sha512, watch_memory=True),
            "shell": partial(shell, theirs, sha512),
        }
        runs = in_turns(options, contenders)
        at_most(f"{codec}, transfer alone", runs[OURS], runs["shell"], 1.1 if codec == "bz2" else 1.0, f" ({unpack})")


def mirrors(options: Options) -> None:
    """Slow mirrors, against ORC: many images at once, and many connections for one."""
    server, small, big = Server(), disk("raw", 2 * MIB), disk("raw", options.size * 3 // 8)
    with controllers(replace(options, against=None), server, orc=True) as running:
        for work, file, url, count, target in (
            ("16 images, 4 s each", small, server.url(small, takes=4), 16, 5.5),
            (f"{big.path.stat().st_size // MIB} MiB at 8 MiB/s a connection", big, server.url(big, rate=8 * MIB), 1, 3),
        ):
            specs, sha512 = [managed(file, url)] * count, digest(file.path, "sha512")
            loads: Contenders = {name: partial(each.load_and_delete, specs, sha512) for name, each in running.items()}
            runs = in_turns(options, loads, {ORC: (ORC, OURS)})
            at_least(work, runs[OURS], runs[ORC], target, f" ({ORC})")


def web_download(options: Options) -> None:
    """A small web-download, where all the time is overhead, against Glance alone and ORC."""
    server, glance, file = Server(), Glance(), disk("raw", 2 * MIB)
    spec, sha512 = managed(file, server.url(file), "web-download"), digest(file.path, "sha512")
    with controllers(options, server, orc=True) as running:
        contenders: Contenders = {name: partial(each.load_and_delete, [spec], sha512) for name, each in running.items()}
        contenders["Glance"] = partial(glance.web_download, server.url(file), sha512)
        runs = in_turns(options, contenders, {ORC: (ORC, OURS)})
    ours = runs.pop(OURS)
    for name, theirs in runs.items():
        at_most("2 MiB by web-download", ours, theirs, {"Glance": 3, ORC: 1.0}.get(name), f" ({name})")
