#!/usr/bin/env python3
"""The two qemu-img calls that Glance's image_conversion plugin makes, for raw and uncompressed qcow2.

Neither PyPI nor conda-forge has qemu-img. One on PATH is preferred to this.
"""

import json
import struct
import sys
from pathlib import Path

OFFSET_MASK = 0x00FF_FFFF_FFFF_FE00
COMPRESSED = 1 << 62


def describe(image: bytes) -> dict[str, object]:
    if image.startswith(b"QFI\xfb"):
        return {"format": "qcow2", "virtual-size": struct.unpack_from(">Q", image, 24)[0]}
    return {"format": "raw", "virtual-size": len(image)}


def qcow2_to_raw(image: bytes, target: Path) -> None:
    cluster_bits, size, _, l1_entries, l1_offset = struct.unpack_from(">IQIIQ", image, 20)
    cluster = 1 << cluster_bits
    l2_entries = cluster // 8
    with target.open("wb") as raw:
        for table, l1_entry in enumerate(struct.unpack_from(f">{l1_entries}Q", image, l1_offset)):
            if not l1_entry & OFFSET_MASK:
                continue
            for index, entry in enumerate(struct.unpack_from(f">{l2_entries}Q", image, l1_entry & OFFSET_MASK)):
                if entry & COMPRESSED:
                    sys.exit("compressed clusters need the real qemu-img")
                if offset := entry & OFFSET_MASK:
                    raw.seek((table * l2_entries + index) * cluster)
                    raw.write(image[offset : offset + cluster])
        raw.truncate(size)


if sys.argv[1] == "info":
    print(json.dumps(describe(Path(sys.argv[-1]).read_bytes())))
else:
    qcow2_to_raw(Path(sys.argv[-2]).read_bytes(), Path(sys.argv[-1]))
