"""demo_origin.py DIR PORT: makes a small disk image in DIR, and serves DIR slowly enough to watch."""

import functools
import lzma
import random
import sys
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

BLOCK = 1 << 16
BYTES_PER_SECOND = 1 << 19


class SlowFiles(SimpleHTTPRequestHandler):
    def copyfile(self, source: Any, outputfile: Any) -> None:
        while block := source.read(BLOCK):
            outputfile.write(block)
            time.sleep(len(block) / BYTES_PER_SECOND)


def main(folder: Path, port: int) -> None:
    # Mostly empty, as real disks are.
    disk = b"".join(bytes(15 * BLOCK) + random.Random(seed).randbytes(BLOCK) for seed in range(64))
    folder.mkdir(exist_ok=True)
    (folder / "disk.raw").write_bytes(disk)
    (folder / "disk.raw.xz").write_bytes(lzma.compress(disk, preset=0))
    ThreadingHTTPServer(("127.0.0.1", port), functools.partial(SlowFiles, directory=str(folder))).serve_forever()


main(Path(sys.argv[1]), int(sys.argv[2]))
