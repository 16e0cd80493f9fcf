# SPDX-License-Identifier: GPL-2.0-or-later
"""MPICH's test/mpi, as its runtests lists and judges it, on two nodes."""

import re
import shlex

from fabtests import UNIVERSE_SIZE
from suite import FAIL, PASS, SKIP, Result, Suite, run_alone

SECONDS = 180
GIGABYTES = 3
FOLDERS = ["pt2pt", "coll", "rma"]
LISTS = ["testlist", "testlist.dtp", "testlist.collalgo"]
NETWORKS = {
    # Soft-RoCE does not tell UCX which kind of header a datagram had.
    "ucx": {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "rc_verbs,ud_verbs,self",
            "UCX_UD_VERBS_ETH_DGID_CHECK": "n", "UCX_LOG_LEVEL": "error"},
    "ofi": {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "verbs;ofi_rxm",
            "FI_UNIVERSE_SIZE": UNIVERSE_SIZE}}
# A node has one processor, so a rank that waits must give it up.
YIELDING = {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": 1,
            "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": 16}
WARNING = re.compile(r"(?m)^(MPICH|WARNING): .*")


class Mpich(Suite):
    name = "mpich"
    programs = ("/opt/mpich/mpi/{bin/{mpiexec,hydra_pmi_proxy},lib/{libmpi.so,"
                "ucx/libuct_{ib,rdmacm,cma}.so,libibverbs/lib{rxe,vmw}*}}")
    lab_options = {"nodes": 2, "memory": GIGABYTES * 1024}

    def cases(self):
        """Each is a network, and a line of a list with the list's folder."""
        files = [self.folder / "test/mpi" / folder / name
                 for name in LISTS for folder in FOLDERS]
        return list(dict.fromkeys(
            f"{network}: {file.parent.name}/{' '.join(words)}"
            for file in files if file.exists() for network in NETWORKS
            for line in file.read_text().splitlines()
            if (words := line.partition("#")[0].split())))

    def run(self, lab, case):
        network, line = case.split(": ", 1)
        program, ranks, *words = line.split()
        pairs = [word.partition("=")[::2] for word in words]
        options = dict(pairs)
        if "xfail" in options or float(options.get("mem", 0)) > GIGABYTES:
            return Result(SKIP, "the list rules it out")
        command = ["/opt/mpich/mpi/bin/mpiexec", "-hosts", "node1,node2",
                   "-genv", "LD_LIBRARY_PATH", "/opt/mpich/mpi/lib",
                   "-n", ranks, f"/opt/mpich/test/mpi/{program}",
                   *(value for key, value in pairs if key == "arg")]
        settings = NETWORKS[network] | YIELDING | dict(
            value.split("=", 1) for key, value in pairs if key == "env")
        seconds = int(options.get("timeLimit", SECONDS))
        # At this limit mpiexec also ends the other node's ranks.
        settings["MPIEXEC_TIMEOUT"] = seconds
        status, output = run_alone(lab.nodes[0], shlex.join(command),
                                   seconds + 10, env=settings)
        printed = output.partition("\n")[2]
        if options.get("resultTest") == "TestAllowWarnings":
            printed = WARNING.sub("", printed)
        return Result(FAIL if status else {
            "no errors": PASS, "test skipped": SKIP}.get(
                printed.strip().lower(), FAIL), output)
