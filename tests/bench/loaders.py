"""`osimage load` against other loaders that need no cluster, each with its default settings.

Every image is 1 MiB, from a mirror that waits a second before it answers a GET, and answers a HEAD at once.
"""

import json
import tempfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from controller import Controller, managed
from glance import Glance
from measure import Options, Run, at_least, in_turns, median, shell
from rivals import OURS
from sample import LAB, MIB, File, digest, disk
from servers import Server

# No other part leaves images in this project, where they would lengthen every list.
CLOUD = "openstack-other"

# Takes a folder, the sample and each image's URL by its name. Writes the loader's input, and returns its command.
Loader = Callable[[Path, File, dict[str, str]], str]


def osimage(folder: Path, file: File, urls: dict[str, str]) -> str:
    for name, url in urls.items():
        spec = {"cloudCredentialsRef": {"secretName": "cloud", "cloudName": CLOUD}, **managed(file, url, "auto")}
        head = {"apiVersion": Controller.api_version, "kind": Controller.kind, "metadata": {"name": name}}
        (folder / f"{name}.json").write_text(json.dumps({**head, "spec": spec}))
    return "osimage load -f ."


def manager(folder: Path, file: File, urls: dict[str, str]) -> str:
    meta = {"architecture": "x86_64", "hypervisor_type": "qemu", "hw_disk_bus": "virtio", "os_distro": "debian"}
    meta |= {"os_purpose": "custom", "provided_until": "none", "replace_frequency": "never", "uuid_validity": "last-3"}
    common = {"enable": True, "multi": False, "format": "raw", "login": "bench", "status": "active", "tags": []}
    common |= {"visibility": "private", "min_ram": 64, "meta": meta}
    images = [
        {**common, "name": name, "versions": [{"version": "1", "url": url, "checksum": f"sha256:{file.sha256}"}]}
        for name, url in urls.items()
    ]
    (folder / "images.yml").write_text(json.dumps({"images": images}))
    return f"'{LAB}' manager --cloud {CLOUD} --images ."


def cli(_folder: Path, file: File, urls: dict[str, str]) -> str:
    return " && ".join(
        f"curl -fsS -o disk '{url}' && echo '{file.sha256}  disk' | sha256sum -c"
        f" && openstack image create --disk-format raw --file disk {name}"
        for name, url in urls.items()
    )


def load(loader: Loader, count: int, server: Server, second_runs: list[Run] | None) -> Run:
    """Loads new images, and checks and deletes them. With `second_runs`, it also times the same command once more."""
    glance, file, prefix = Glance(cloud=CLOUD), disk("raw", MIB), uuid.uuid4().hex[:8]
    urls = {f"{prefix}-{number}": server.url(file, takes=1, image=number) for number in range(count)}

    def verified() -> set[str]:
        images = {each["id"] for each in glance.call("GET", "?limit=1000")["images"] if prefix in str(each["name"])}
        if len(images) != count:
            raise RuntimeError(f"{loader.__name__} left {len(images)} images, not {count}")
        for image in images:
            glance.verify(image, digest(file.path, "sha512"))
        return images

    with tempfile.TemporaryDirectory() as folder:
        command = loader(Path(folder), file, urls)
        script = f"cd '{folder}' && export OS_CLOUD={CLOUD} && said=$({{ {command}; }} 2>&1)"
        script += ' || { echo "$said" >&2; exit 1; }'
        first, images = shell(script), verified()
        if second_runs is not None:
            second_runs.append(shell(script))
            if verified() != images:
                raise RuntimeError(f"{loader.__name__} replaced images in its second run")
    for image in images:
        glance.delete(image)
    return first


def load_manager(options: Options) -> None:
    """`osimage load` of 60 images from slow mirrors, and again, against openstack-image-manager."""
    run, rival = partial(load, count=options.images, server=Server()), "openstack-image-manager"
    ours_again: list[Run] = []
    theirs_again: list[Run] = []
    runs = in_turns(
        options,
        {OURS: partial(run, osimage, second_runs=ours_again), rival: partial(run, manager, second_runs=theirs_again)},
        {rival: (rival, OURS)},
    )
    at_least(f"load of {options.images} images", runs[OURS], runs[rival], 5, f" ({rival})")
    at_least("The same, run again", median(ours_again), median(theirs_again), 5, f" ({rival})")


def load_cli(options: Options) -> None:
    """The first of those runs, against curl, sha256sum and `openstack image create` for each image in turn."""
    run, rival = partial(load, count=options.images, server=Server(), second_runs=None), "the OpenStack CLI"
    runs = in_turns(options, {OURS: partial(run, osimage), rival: partial(run, cli)}, {rival: (rival, OURS)})
    at_least(f"load of {options.images} images", runs[OURS], runs[rival], None, f" ({rival})")
