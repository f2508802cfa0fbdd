"""The lab's Glance, called directly: the baselines, and checks on what osimage loaded."""

import json
import os
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from measure import Run, timed
from sample import LAB


def main_lab() -> Path:
    return Path(os.environ["OSIMAGE_LAB"])


@contextmanager
def lab_servers(*command: str | Path, setting: str | None = None) -> Iterator[Path]:
    """Runs a command of the lab that starts servers in a new folder, and stops them afterwards."""
    with tempfile.TemporaryDirectory(prefix="osimage-bench.") as folder:
        subprocess.run([LAB, *command, folder, *([setting] if setting else [])], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run([LAB, "down", folder], check=True)


class Glance:
    def __init__(self, home: Path | None = None, cloud: str = "openstack") -> None:
        """The Glance that the lab started in `home`, or the main one."""
        self.lab = home or main_lab()
        url = (self.lab / "url").read_text().strip()
        self.images = f"{url}/v2/images"
        self.clouds = json.loads((main_lab() / "clouds.yaml").read_text())
        if home:
            for each in self.clouds["clouds"].values():
                each["image_endpoint_override"] = url

        auth, domain = self.clouds["clouds"][cloud]["auth"], {"name": "Default"}
        user = {"name": auth["username"], "password": auth["password"], "domain": domain}
        identity = {"methods": ["password"], "password": {"user": user}}
        login = {"auth": {"identity": identity, "scope": {"project": {"name": auth["project_name"], "domain": domain}}}}
        request = urllib.request.Request(
            f"{auth['auth_url']}/auth/tokens", json.dumps(login).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request) as reply:
            self.token: str = reply.headers["X-Subject-Token"]

    def verify(self, image: str, sha512: str) -> None:
        found = self.call("GET", f"/{image}")
        if (found["status"], found["os_hash_algo"], found["os_hash_value"]) != ("active", "sha512", sha512):
            raise RuntimeError(f"Glance does not hold the right bytes: {found}")

    def call(self, method: str, path: str, body: object = None) -> Any:
        kind = "application/openstack-images-v2.1-json-patch" if method == "PATCH" else "application/json"
        headers = {"X-Auth-Token": self.token} | ({"Content-Type": kind} if body else {})
        data = json.dumps(body).encode() if body else None
        with urllib.request.urlopen(urllib.request.Request(self.images + path, data, headers, method=method)) as reply:
            return json.loads(reply.read() or "null")

    def calls(self) -> int:
        """How many requests osimage has made, by Glance's access log."""
        return (self.lab / "glance.log").read_bytes().count(b'"osimage/')

    def pin(self, cores: set[int]) -> None:
        master = (self.lab / "glance.group").read_text().split()[0]
        for worker in Path(f"/proc/{master}/task/{master}/children").read_text().split():
            for thread in os.listdir(f"/proc/{worker}/task"):
                os.sched_setaffinity(int(thread), cores)

    def create(self, **properties: str) -> str:
        fields = {"name": "baseline", "disk_format": "raw", "container_format": "bare"}
        return str(self.call("POST", "", fields | properties)["id"])

    def delete(self, image: str) -> None:
        try:
            self.call("DELETE", f"/{image}")
        except urllib.error.HTTPError as error:
            # Glance can answer 500 while an import is still tidying up. The lab goes when the benchmark ends.
            if error.code != 500:
                raise

    def run_import(self, image: str, method: dict[str, str]) -> None:
        self.call("POST", f"/{image}/import", {"method": method})
        deadline = time.monotonic() + 120
        while self.call("GET", f"/{image}")["status"] != "active":
            if time.monotonic() > deadline:
                raise TimeoutError(f"Glance did not import {image}")
            time.sleep(0.05)

    def send(self, path: Path, image: str, target: str) -> float:
        """The time for curl to send a local file in chunks."""
        headers = [
            f"X-Auth-Token: {self.token}",
            "Content-Type: application/octet-stream",
            "Transfer-Encoding: chunked",
        ]
        curl = ["curl", "-fsS", *(word for header in [*headers, "Expect:"] for word in ("-H", header))]
        # curl's own clock leaves out the start of its process, which is no part of the floor.
        return float(
            subprocess.check_output([*curl, "-w", "%{time_total}", "-T", path, f"{self.images}/{image}/{target}"])
        )

    def upload(self, path: Path, method: str, sha512: str) -> Run:
        """The time for curl's upload, and for the import if there is one."""
        image = self.create()
        seconds = self.send(path, image, "file" if method == "file" else "stage")
        importing = 0 if method == "file" else timed(lambda: self.run_import(image, {"name": method})).seconds
        self.verify(image, sha512)
        self.delete(image)
        return Run(seconds + importing, importing=importing)

    def checked_upload(self, path: Path, sha512: str, like: dict[str, Any]) -> Run:
        """The calls that a load by `file` needs, with no loader between them. `like` is an image that osimage made."""
        stamp = {key: value for key, value in like.items() if key.startswith("osimage_")} | {"osimage_name": "baseline"}
        promotion = [{"op": "add", "path": "/osimage_revision", "value": stamp.pop("osimage_revision")}]
        by_stamp = f"osimage_namespace={stamp['osimage_namespace']}&osimage_name=baseline"
        searches = (by_stamp, f"{by_stamp}&os_hidden=true", "name=eq:baseline")
        began = time.monotonic()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda search: self.call("GET", f"?owner={like['owner']}&{search}"), searches))
        image = self.create(**stamp)
        seconds = time.monotonic() - began
        seconds += self.send(path, image, "file")
        seconds += timed(lambda: self.verify(image, sha512)).seconds
        seconds += timed(lambda: self.call("PATCH", f"/{image}", promotion)).seconds
        self.delete(image)
        return Run(seconds)

    def web_download(self, url: str, sha512: str) -> Run:
        """From create to active."""
        began, image = time.monotonic(), self.create()
        self.run_import(image, {"name": "web-download", "uri": url})
        run = Run(time.monotonic() - began)
        self.verify(image, sha512)
        self.delete(image)
        return run
