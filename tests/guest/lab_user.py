# SPDX-License-Identifier: GPL-2.0-or-later
"""Someone who uses the lab, with folders of their own."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

from programs import compiled, eventually
from pvrdma_lab import Lab
from pvrdma_lab.files import BUILD

LAB = BUILD / "bin/pvrdma-lab"
RPING = "rping -V -a 192.0.2.1"
# Too long for a socket's address, and QEMU's options give a comma a meaning.
AWKWARD = "run,id=x " + "n" * 120


def rping(lab, server=1, client=2, network="192.0.2"):
    command = f"rping -V -C 3 -a {network}.{server}"
    done = lab.pair(server, f"{command} -s", client, f"{command} -c -v",
                    port=7174, timeout=120)
    assert done.client.stdout.count("ping data") == 3


class Process(subprocess.Popen):
    def __exit__(self, failure, *more):
        """A server would keep a test that has failed waiting."""
        if failure:
            self.kill()
        super().__exit__(failure, *more)


class User:
    def __init__(self, folder):
        self.work, self.runtime = folder / "work", folder / AWKWARD
        self.variables = {"XDG_RUNTIME_DIR": str(self.runtime),
                          "TMPDIR": str(folder)}
        self.work.mkdir()
        self.runtime.mkdir()

    def lab(self, nodes=2, **options):
        """Through the API. This user's commands act on it too."""
        with mock.patch.dict(os.environ, self.variables):
            return Lab(nodes, name="default",
                       **{"share": self.work, "memory": 512} | options)

    def start(self, line, **more):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return Process(
            [LAB, *shlex.split(line)], **pipes | {"cwd": self.work} | more,
            env=os.environ | self.variables)

    def attempt(self, line, stdin=b""):
        process = self.start(line)
        output, errors = process.communicate(stdin, timeout=900)
        return process.returncode, output, errors.decode()

    def __call__(self, line):
        status, output, errors = self.attempt(line)
        assert status == 0, (output, errors)
        return output.decode()

    def put(self, program):
        """Builds one of the tests' programs into the working folder."""
        shutil.copy(compiled(program, "-libverbs"), self.work)
        return program

    def json(self, line):
        return json.loads(self(f"{line} --json"))

    def rping(self, options=""):
        assert self(f"pair {options} --port 7174 --timeout 120 "
                    f"1 '{RPING} -C 3 -s' 2 '{RPING} -C 3 -c -v'"
                    ).count("ping data") == 3

    def processes(self):
        mark = f"XDG_RUNTIME_DIR={self.runtime}\0".encode()
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                found += [int(path.parent.name)] * (mark in path.read_bytes())
        return found

    def expect_nothing_left(self):
        eventually(lambda: not self.processes())
        assert not list(self.runtime.iterdir())


@contextlib.contextmanager
def new_user():
    with tempfile.TemporaryDirectory(prefix="pvrdma-") as folder:
        user = User(Path(folder))
        try:
            yield user
        finally:
            user("down")
        user.expect_nothing_left()
