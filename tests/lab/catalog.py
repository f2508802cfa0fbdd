"""Registers Glance and two member projects in a fresh Keystone, and prints their clouds.yaml."""

import json
import sys
import urllib.request
from typing import Any

KEYSTONE, GLANCE = sys.argv[1:]
DOMAIN = {"id": "default"}
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
HEADERS = {"Content-Type": "application/json"}


def call(method: str, path: str, body: object = None) -> Any:
    """Calls Keystone, and keeps the token from a login for later calls."""
    data = json.dumps(body).encode() if body else None
    with OPENER.open(urllib.request.Request(f"{KEYSTONE}/v3{path}", data, HEADERS, method=method)) as reply:
        if token := reply.headers.get("X-Subject-Token"):
            HEADERS["X-Auth-Token"] = token
        return json.loads(reply.read() or "{}")


def create(kind: str, **fields: str) -> str:
    return str(call("POST", f"/{kind}s", {kind: fields})[kind]["id"])


def cloud(name: str) -> dict[str, object]:
    auth = {
        "auth_url": f"{KEYSTONE}/v3",
        "username": name,
        "password": "secret",
        "project_name": name,
        "user_domain_name": "Default",
        "project_domain_name": "Default",
    }
    return {"auth": auth, "region_name": "RegionOne", "identity_api_version": 3}


def main() -> None:
    admin = {"name": "admin", "domain": DOMAIN}
    identity = {"methods": ["password"], "password": {"user": {**admin, "password": "secret"}}}
    call("POST", "/auth/tokens", {"auth": {"identity": identity, "scope": {"project": admin}}})

    service = create("service", type="image", name="glance")
    for interface in ("public", "internal"):
        create("endpoint", service_id=service, interface=interface, url=GLANCE, region_id="RegionOne")

    member = call("GET", "/roles?name=member")["roles"][0]["id"]
    for name in ("demo", "other"):
        project = create("project", name=name, domain_id="default")
        user = create("user", name=name, password="secret", domain_id="default")
        call("PUT", f"/projects/{project}/users/{user}/roles/{member}")

    clouds = {"openstack": cloud("demo"), "openstack-other": cloud("other"), "openstack-admin": cloud("admin")}
    print(json.dumps({"clouds": clouds}, indent=2))


main()
