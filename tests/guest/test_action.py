# SPDX-License-Identifier: GPL-2.0-or-later
"""How the action finds its release, with the real gh and a model of GitHub."""

import http.server
import json
import os
import re
import socketserver
import subprocess
import textwrap
import threading

import pytest
import yaml
from pvrdma_lab.files import TOP

RELEASED, UNRELEASED = "a1" * 20, "b2" * 20
API = "/repos/owner/pvrdma"
# In place of the bundle's. test_bundle.py runs the action with the real one.
LAB = """#!/bin/sh
[ "$1" != up ] || printf '%s\\n' "$@" >"$RUNNER_TEMP/arguments"
echo Capturing
[ "$1" != capture ] || exec tail --pid=$PPID -f /dev/null
"""


def tag(name, commit):
    return {"name": name, "commit": {"sha": commit}}


class GitHub(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        base, path = f"http://github.invalid{API}", self.path.split("?")[0]
        answer = {
            f"{API}/tags": [tag("v1", RELEASED), tag("next", UNRELEASED)],
            f"{API}/more-tags": [tag("v1.2", RELEASED)],
            f"{API}/releases/tags/v1.2": {"tag_name": "v1.2", "assets": [
                {"name": "pvrdma-1.2.tar.xz", "url": f"{base}/asset"}]},
            f"{API}/asset": self.server.bundle}.get(path)
        self.send_response(200 if answer else 404)
        self.send_header("Content-Type", "application/json")
        if path == f"{API}/tags":
            self.send_header("Link", f'<{base}/more-tags>; rel="next"')
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes)
                         else json.dumps(answer or {}).encode())

    def do_POST(self):
        """gh also asks whether the release is a draft."""
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"data": {"repository": {"release": null}}}')

    def log_message(self, *_):
        pass


@pytest.fixture
def start(tmp_path):
    lab = tmp_path / "top/bin/pvrdma-lab"
    lab.parent.mkdir(parents=True)
    lab.write_text(LAB)
    lab.chmod(0o755)
    (tmp_path / "config.yml").write_text(
        f"http_unix_socket: {tmp_path}/github\n")

    def run(version, options=""):
        """With no network, and without the host's /dev/kvm to take over."""
        return subprocess.run(
            ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c",
             'mount --bind /dev/null /dev/kvm 2>/dev/null; "$0" start',
             TOP / "scripts/ci-lab.sh"],
            text=True, capture_output=True, timeout=120, env={
                "PATH": os.defpath, "VERSION": version, "OPTIONS": options,
                "REPOSITORY": "owner/pvrdma", "NODES": "2", "BUNDLE": "",
                "GH_HOST": "github.localhost", "GH_TOKEN": "none",
                "GH_NO_UPDATE_NOTIFIER": "1", "GITHUB_PATH": os.devnull,
                **dict.fromkeys(("HOME", "GH_CONFIG_DIR", "RUNNER_TEMP",
                                 "LOGS"), tmp_path)})

    with socketserver.UnixStreamServer(f"{tmp_path}/github", GitHub) as server:
        server.bundle = subprocess.check_output(["tar", "-cJ", "top"],
                                                cwd=tmp_path)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield run
        server.shutdown()


@pytest.mark.parametrize("version", ["v1.2", RELEASED])
def test_release_by_tag_or_commit(start, tmp_path, version):
    started = start(version, " --cpus=2 \r\n\r\n--root=a b\r\n")
    assert started.returncode == 0, started.stderr
    assert (tmp_path / "arguments").read_bytes().split(b"\n")[3:] == [
        b"--cpus=2", b"--root=a b", b""]


def test_commit_without_a_release(start):
    refused = start(UNRELEASED)
    assert refused.returncode and "pin the commit of a" in refused.stderr


def test_the_example_installs_what_its_script_needs():
    example = re.search(r"^    steps:\n(    .*\n)+",
                        (TOP / "docs/ci.md").read_text(), re.M)[0]
    commands = " ".join(step.get("run", "") for step in yaml.safe_load(
        textwrap.dedent(example))["steps"])
    installed = re.search(r"apt-get update.*apt-get install(.*)", commands)
    assert {"ibverbs-providers", "rdmacm-utils"} < set(installed[1].split())
