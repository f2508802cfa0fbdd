"""The lab's Glance, called directly: the baselines, and checks on what osimage loaded."""

import json
import os
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from measure import Run, shell, timed


class Glance:
    def __init__(self) -> None:
        issue = ["openstack", "token", "issue", "-f", "value", "-c", "id"]
        self.token = subprocess.run(issue, check=True, capture_output=True, text=True).stdout.strip()
        self.lab = Path(os.environ["OSIMAGE_LAB"])
        self.images = f"{(self.lab / 'url').read_text().strip()}/v2/images"

    def call(self, method: str, path: str, body: object = None) -> Any:
        headers = {"X-Auth-Token": self.token} | ({"Content-Type": "application/json"} if body else {})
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

    def create(self) -> str:
        return str(self.call("POST", "", {"name": "baseline", "disk_format": "raw", "container_format": "bare"})["id"])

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

    def upload(self, path: Path, method: str) -> Run:
        """The time for curl to send a local file in chunks, and for the import if there is one."""
        image, target = self.create(), "file" if method == "file" else "stage"
        headers = [
            f"X-Auth-Token: {self.token}",
            "Content-Type: application/octet-stream",
            "Transfer-Encoding: chunked",
        ]
        options = " ".join(f"-H '{header}'" for header in [*headers, "Expect:"])
        seconds = shell(f"curl -fsS {options} -T '{path}' {self.images}/{image}/{target}").seconds
        importing = 0 if method == "file" else timed(lambda: self.run_import(image, {"name": method})).seconds
        self.delete(image)
        return Run(seconds + importing, importing=importing)

    def web_download(self, url: str) -> Run:
        """From create to active."""
        began, image = time.monotonic(), self.create()
        self.run_import(image, {"name": "web-download", "uri": url})
        run = Run(time.monotonic() - began)
        self.delete(image)
        return run
