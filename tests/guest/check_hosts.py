"""Hosts for pvrdma-check, each with an adapter on the interface port0.

A script for one may call "check", which prints a report.
"""

import functools
import json
import shlex
import subprocess
import sys

from pvrdma_lab.files import BUILD, TOP

CHECK = BUILD / "bin/pvrdma-check"
ON_MODELS = BUILD / "check/on-models"
ONE_TEST = "--tests /providers/solicited"
ADDRESS, ADDRESS6 = "198.51.100.1", "2001:db8:7::1"
SECOND_PORT = "ip address add 198.51.100.2/24 dev port0.5"
NETWORK = f"""
ip link add port0 mtu 9000 up type veth peer far0 mtu 9000
ip link add port0.5 mtu 9000 up type veth peer far1
ip link set far0 up; ip link set far1 up
ip address add {ADDRESS}/24 dev port0
"""
# Leaves the shell with a listening socket, as rdmacm-mux has.
LISTEN = """
import os, socket, sys
mux = socket.socket(socket.AF_UNIX)
mux.bind(sys.argv[1])
mux.listen()
os.dup2(mux.fileno(), 9)
os.execvp("sh", ["sh", "-ec", sys.argv[2]])
"""
# Soft-RoCE learns of addresses later, but in order.
SETTLE = """
has_marker() {
    grep -qs 2001:0db8:0009 /sys/class/infiniband/rxe1/ports/1/gids/*
}
settle() {
    ip address add 2001:db8:9::1/128 dev port0 nodad 2>/dev/null || return 0
    for try in $(seq 10); do has_marker && break; sleep 0.2; done
    ip address del 2001:db8:9::1/128 dev port0
    while has_marker; do sleep 0.1; done
}
"""


class Report(dict):
    def __init__(self, text):
        body, _, status = text.rpartition("}")
        super().__init__(json.loads(body + "}"))
        assert int(status) == (0 if self["passed"] else 1)
        self.checks = {each["name"]: each for each in self["checks"]}
        for each in self["checks"] + self["tests"]:
            assert bool(each.get("fix")) == (
                each["status"] in ("failed", "warning")), each

    def named(self, status, kind="checks"):
        return {each["name"] for each in self[kind]
                if each["status"] == status}


def define_check(program, before=":"):
    return (f'check() {{ {before}; status=0; $AS {program} "$@" || status=$?; '
            "echo $status; }\n")


@functools.cache
def build_on_models():
    subprocess.run(["flock", "tests/check", "make", "-s", "-f",
                    "tests/check/Makefile"], cwd=TOP, check=True)


class ModelHost:
    """New namespaces for each script, and the strict adapter."""

    # Enough addresses to fill its GID table.
    crowd = 130

    def __init__(self, adapter, traits="may-lock"):
        build_on_models()
        self.adapter, self.traits = adapter, traits

    def run(self, script):
        script = (f"export MODEL_HOST='{self.traits}'" + NETWORK
                  + define_check(f"{ON_MODELS} {self.adapter}") + script)
        return subprocess.run(
            ["unshare", "--map-root-user", "--net", "--mount", "sh", "-ec",
             'mount -t tmpfs run /run; exec "$@"', "sh", sys.executable, "-c",
             LISTEN, f"/run/mux-{self.adapter}-1", script],
            check=True, text=True, stdout=subprocess.PIPE, timeout=600).stdout


class SoftRoceHost:
    """A second adapter on the RDMA host, with the real daemon."""

    adapter = "rxe1"
    crowd = 256

    def __init__(self, host):
        self.host = host

    def run(self, script):
        host = self.host
        host.stop_mux()
        host.release_connection_manager()
        host.run("modprobe veth")
        try:
            host.outside("set -e; PATH=/usr/sbin:/usr/bin" + NETWORK).check()
            host.run("/usr/bin/rdma link add rxe1 type rxe netdev port0")
            host.start_mux("-d rxe1")
            return host.outside("unshare --mount sh -ec " + shlex.quote(
                "PATH=/usr/sbin:/usr/bin; ulimit -l unlimited" + SETTLE
                + define_check(f"{CHECK} rxe1", "settle") + script),
                900).check()
        finally:
            host.stop_mux()
            host.run("/usr/bin/rdma link delete rxe1; /bin/ip link del port0; "
                     "/bin/ip link del port0.5; cd /proc/sys/net/ipv4/conf; "
                     "echo 0 >all/arp_ignore")


def check(host, mistake="", options=ONE_TEST):
    return Report(host.run(f"{mistake}\ncheck --json {options}"))
