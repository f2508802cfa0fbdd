"""A running controller with a namespace of its own, and the calls that time it."""

import http.client
import json
import os
import re
import ssl
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

from glance import Glance, main_lab
from measure import Run, peak_mib
from sample import File

Json = dict[str, Any]


def managed(file: File, url: str, method: str = "file") -> Json:
    download: Json = {"url": url}
    if method != "web-download":
        download["hash"] = {"algorithm": "sha256", "value": file.sha256}
    if file.codec != "raw":
        download["decompress"] = file.codec
    return {"resource": {"content": {"diskFormat": "raw", "uploadMethod": method, "download": download}}}


def is_available(image: Json) -> bool:
    conditions = image.get("status", {}).get("conditions", [])
    for condition in conditions:
        if condition["reason"] in ("InvalidConfiguration", "UnrecoverableError"):
            raise RuntimeError(condition["message"])
    return any(condition["type"] == "Available" and condition["status"] == "True" for condition in conditions)


class Controller:
    api_version, kind = "osimage.dev/v1alpha1", "OpenStackImage"
    ready_line = "Caches are synced"

    def __init__(
        self, *flags: str, program: str = "osimage", control_plane: Path | None = None, glance: Path | None = None
    ) -> None:
        """`control_plane` and `glance` are the folders of servers to use in place of the main lab's."""
        self.program, self.lab = program, control_plane or main_lab()
        self.glance = Glance(glance, "openstack-admin")
        self.namespace = f"bench-{uuid.uuid4().hex[:8]}"
        self.path = f"/apis/{self.api_version}/namespaces/{self.namespace}/{self.kind.lower()}s"
        config = (self.lab / "kubeconfig").read_text()
        self.address, self.token = (
            re.findall(f'{key}"(?:https://)?(.*?)"', config)[0] for key in ("server: ", "token: ")
        )
        self.tls = ssl.create_default_context(cafile=self.lab / "pki/apiserver.crt")
        self.connection = http.client.HTTPSConnection(self.address, context=self.tls, timeout=900)
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        secret = {"metadata": {"name": "cloud"}, "stringData": {"clouds.yaml": json.dumps(self.glance.clouds)}}
        self.call("POST", f"/api/v1/namespaces/{self.namespace}/secrets", secret)
        self.start(*flags)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def command(self) -> list[str]:
        quiet = ["--health-probe-bind-address=0", "--metrics-bind-address=0", "--allow-source-cidr=127.0.0.0/8"]
        return [self.program, "run", "--namespace", self.namespace, *quiet]

    def start(self, *flags: str) -> None:
        log, environment = self.lab / f"{self.namespace}.log", {"KUBECONFIG": str(self.lab / "kubeconfig")}
        with log.open("w") as output:
            self.process = subprocess.Popen([*self.command(), *flags], stderr=output, env=os.environ | environment)
        while self.ready_line not in log.read_text():
            if self.process.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.05)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def cpu(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def send(self, over: http.client.HTTPSConnection, method: str, path: str, body: object) -> http.client.HTTPResponse:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        over.request(method, path, json.dumps(body).encode() if body else None, headers)
        reply = over.getresponse()
        if reply.status >= 300:
            raise RuntimeError(reply.read().decode())
        return reply

    def call(self, method: str, path: str, body: object = None) -> bytes:
        if method != "POST":
            self.connection.close()  # It may have been idle for too long, and only a POST is timed.
        return self.send(self.connection, method, path, body).read()

    def writes(self) -> int:
        """How many writes to either kind, to Secrets or to Events the API server has been asked for."""
        counted = r'apiserver_request_total\{.*resource="(?:openstackimages|images|secrets|events)".*'
        metrics = self.call("GET", "/metrics").decode()
        return sum(
            int(float(n)) for n in re.findall(counted + r'verb="(?:POST|PUT|PATCH|APPLY|DELETE)".* (\S+)', metrics)
        )

    def create(self, spec: Json, name: str | None = None) -> str:
        name, credentials = name or uuid.uuid4().hex[:12], {"secretName": "cloud", "cloudName": "openstack"}
        head = {"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": name}}
        self.call("POST", self.path, {**head, "spec": {"cloudCredentialsRef": credentials, **spec}})
        return name

    def watch(self) -> Iterator[Json]:
        """Changes from now on."""
        version = json.loads(self.call("GET", f"{self.path}?limit=1"))["metadata"]["resourceVersion"]
        connection = http.client.HTTPSConnection(self.address, context=self.tls, timeout=900)
        return map(json.loads, self.send(connection, "GET", f"{self.path}?watch=1&resourceVersion={version}", None))

    def until(self, events: Iterator[Json], count: int, test: Callable[[Json], bool]) -> list[Json]:
        """Waits for `count` objects to pass a test of their events."""
        passed: dict[str, Json] = {}
        while len(passed) < count:
            if test(event := next(events)):
                passed[event["object"]["metadata"]["name"]] = event["object"]
        return list(passed.values())

    def load(self, specs: list[Json], names: Sequence[str] = ()) -> tuple[Run, list[Json]]:
        """From the first apply to the last Available. The first objects get `names`, and the rest random ones."""
        events = self.watch()
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")  # Resets the peak.
        began, cpu = time.monotonic(), self.cpu()
        created = {self.create(spec, name) for spec, name in zip_longest(specs, names)}
        images = self.until(
            events,
            len(created),
            lambda event: event["object"]["metadata"]["name"] in created and is_available(event["object"]),
        )
        return Run(time.monotonic() - began, self.cpu() - cpu, peak_mib(self.process.pid)), images

    def load_and_delete(self, specs: list[Json], sha512: str, names: Sequence[str] = ()) -> Run:
        run, images = self.load(specs, names)
        for image in images:
            self.glance.verify(image["status"]["id"], sha512)
        self.delete_all(len(images))
        return run

    def delete_all(self, count: int) -> None:
        events = self.watch()
        self.call("DELETE", self.path)
        self.until(events, count, lambda event: bool(event["type"] == "DELETED"))
