# SPDX-License-Identifier: GPL-2.0-or-later
"""MPICH's test/mpi, as its runtests lists and judges it, on two nodes."""

import contextlib
import queue
import re
import shlex
import subprocess
import threading
import time

from fabtests import UNIVERSE_SIZE
from pvrdma_lab.qemu import has_kvm
from suite import FAIL, PASS, SKIP, Result, Suite

SECONDS = 180
# These hang on some device, and otherwise pass within a few seconds.
HANGING = ("ofi: pt2pt/rqfree ", "ofi: pt2pt/huge_anysrc ")
HANGING_SECONDS = 30
# The lists' own limits are for real processors.
TIME_LIMIT_FACTOR = 2
GIGABYTES = 3
TESTS = "/opt/mpich/test/mpi"
FOLDERS = ["pt2pt", "coll", "rma"]
LISTS = ["testlist", "testlist.dtp", "testlist.collalgo"]
NETWORKS = {
    # Soft-RoCE does not tell UCX which kind of header a datagram had.
    # A job's end often waits out the retries to a QP that is already closed.
    "ucx": {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "rc_verbs,ud_verbs,self",
            "UCX_UD_VERBS_ETH_DGID_CHECK": "n", "UCX_LOG_LEVEL": "error",
            "UCX_RC_TIMEOUT": "100ms"},
    # With UCX's hooks on munmap too, libfabric keeps stale registrations.
    # sendrecv3 wants credits for 100 messages, and half may have been used.
    # MPICH does not count the READs for a message above the device's limit, so
    # a later test's MPI_Win_fence would return before its gets are done.
    "ofi": {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "verbs;ofi_rxm",
            "FI_UNIVERSE_SIZE": UNIVERSE_SIZE, "FI_OFI_RXM_MSG_RX_SIZE": 256,
            "UCX_MEM_MMAP_HOOK_MODE": "none",
            "MPIR_CVAR_CH4_OFI_RNDV_PROTOCOL": "pipeline"}}
# Soft-RoCE takes UCX's default of 7 retries to mean that they never end. It
# answers from a busy guest, which can take over a second.
SOFT_ROCE_RETRIES = {"UCX_RC_RETRY_COUNT": 6, "UCX_RC_TIMEOUT": "1s"}
# The ranks outnumber the host's processors. See usleep() in mpi-job.c.
YIELDING = {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": 1,
            "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": 0,
            "MPIR_CVAR_POSIX_POLL_FREQUENCY": 1}
# MPICH reads these once, and the lists' other settings in each collective.
JOB_SETTING = re.compile(r"env=\w*_(CH4|ASYNC|COORDINATES|FINALIZE|CLIQUES"
                         r"|TREE_TYPE|INTRANODE|SHM_LIMIT)[_=]")
# MPICH keeps a get's send and receive in one union, MPIDI_UCX_am_request_t. It
# frees a wrong pointer if the answer is polled before the send's completion.
# Only a large datatype's description is sent without a copy, and ends so late.
LARGE_TYPE_GETS = "ucx: rma/getfence1 "
COPIED_SENDS = "env=UCX_ZCOPY_THRESH=inf"
SHORTENED = {
    # The datatype tests try that many random types, and fill and check each
    # buffer with a call for each element. An emulated node would take hours.
    r"(testsize=)\d{3,}": r"\g<1>32",
    r"((?:pingping|(?:count|sendcnt)=\d{5}).*testsize=)\d+": r"\g<1>1",
    # A benchmark, which would move 50 GB.
    r"(rma_contig .*iter=)10000": r"\g<1>100"}
ENDED = re.compile(r"\[ended (-?\d+)\]\n")
WARNING = re.compile(r"(?m)^(MPICH|WARNING): .*")


class Case:
    def __init__(self, name):
        network, line = name.split(": ", 1)
        for pattern, replacement in SHORTENED.items():
            line = re.sub(pattern, replacement, line)
        program, ranks, *words = line.split()
        settings = tuple(filter(JOB_SETTING.match, words))
        if name.startswith(LARGE_TYPE_GETS):
            settings += (COPIED_SENDS,)
        options = dict(word.partition("=")[::2] for word in words)
        self.is_ruled_out = ("xfail" in options
                             or float(options.get("mem", 0)) > GIGABYTES)
        limit = TIME_LIMIT_FACTOR * int(options.get("timeLimit", 0))
        self.seconds = (HANGING_SECONDS if name.startswith(HANGING) else
                        limit or SECONDS)
        self.may_warn = options.get("resultTest") == "TestAllowWarnings"
        # Cases with the same one can share an MPI job.
        self.job = (network, int(ranks), settings)
        self.command = " ".join([f"{TESTS}/{program}", *(
            word for word in words
            if word.startswith(("arg=", "env=")) and word not in settings)])

    def outcome(self, output):
        """Of a test in which every rank has succeeded."""
        printed = WARNING.sub("", output) if self.may_warn else output
        return {"no errors": PASS, "test skipped": SKIP}.get(
            printed.strip().lower(), FAIL)


class Job:
    """An mpiexec of mpi-job.c."""

    def __init__(self, node, key, retries):
        self.key = network, self.ranks, settings = key
        self.process = node.start(
            f"cd {TESTS}/coll && " + shlex.join([
                "/opt/mpich/mpi/bin/mpiexec", "-hosts", "node1,node2",
                "-genv", "LD_LIBRARY_PATH", "/opt/mpich/mpi/lib",
                "-n", str(self.ranks), "/opt/mpich/mpi-job"]),
            stdin=subprocess.PIPE, stderr=subprocess.STDOUT,
            env=NETWORKS[network] | retries | YIELDING | dict(
                each.split("=", 2)[1:] for each in settings))
        self.lines = queue.SimpleQueue()
        threading.Thread(target=self.read_lines, daemon=True).start()

    def read_lines(self):
        for line in self.process.stdout:
            self.lines.put(line)
        self.process.wait()
        self.lines.put("")

    def run(self, command, seconds, is_last):
        """Whether every rank succeeded, and the output."""
        with contextlib.suppress(BrokenPipeError):
            print(command + " last" * is_last, file=self.process.stdin,
                  flush=True)
        deadline = time.monotonic() + seconds
        output, statuses = "", []
        try:
            while (is_last or len(statuses) < self.ranks) and (
                    line := self.lines.get(
                        timeout=max(0, deadline - time.monotonic()))):
                statuses += ENDED.findall(line)
                output += ENDED.sub("", line)
        except queue.Empty:
            return False, f"{output}no end in {seconds} seconds\n"
        if statuses != ["0"] * self.ranks or self.process.poll():
            return False, (f"{output}statuses: {statuses} of the ranks, "
                           f"{self.process.poll()} of mpiexec\n")
        return True, output


class Mpich(Suite):
    name = "mpich"
    programs = ("/opt/mpich/mpi-job "
                "/opt/mpich/mpi/{bin/{mpiexec,hydra_pmi_proxy},lib/{libmpi.so,"
                "ucx/libuct_{ib,rdmacm,cma}.so,libibverbs/lib{rxe,vmw}*}}")
    # Most tests have at most 10 ranks. Emulated, a switch between processors
    # in one thread costs far less than one between processes.
    lab_options = {"nodes": 2, "memory": GIGABYTES * 1024, "cpus": 5,
                   "accel": "kvm" if has_kvm() else "tcg-single"}

    def __init__(self):
        super().__init__()
        self.last_of_job = {case.job: name for name in self.cases()
                            if not (case := Case(name)).is_ruled_out}

    def cases(self):
        """Each is a network, and a line of a list with the list's folder."""
        files = [self.folder / "test/mpi" / folder / name
                 for name in LISTS for folder in FOLDERS]
        return sorted(dict.fromkeys(
            f"{network}: {file.parent.name}/{' '.join(words)}"
            for file in files if file.exists() for network in NETWORKS
            for line in file.read_text().splitlines()
            if (words := line.partition("#")[0].split())),
            key=lambda name: Case(name).job)

    def prepare(self, lab, device):
        super().prepare(lab, device)
        self.job = None
        self.retries = SOFT_ROCE_RETRIES if device == "rxe" else {}
        # Each rank's libfabric would read it all, in search of a GPU's driver.
        for node in lab.nodes:
            node.run("mount --bind /dev/null /proc/kallsyms", check=True)

    def end_job(self, lab):
        if self.job:
            self.job.process.stop()
            for node in lab.nodes:
                node.run("while killall -q -KILL mpi-job; do sleep 0.1; done")
            self.job = None

    def run(self, lab, name):
        case = Case(name)
        if case.is_ruled_out:
            return Result(SKIP, "the list rules it out")
        if not self.job or self.job.key != case.job:
            self.end_job(lab)
            self.job = Job(lab.nodes[0], case.job, self.retries)
        # That one's outcome includes the job's MPI_Finalize.
        is_last = self.last_of_job[case.job] == name
        has_succeeded, output = self.job.run(case.command, case.seconds,
                                             is_last)
        outcome = case.outcome(output) if has_succeeded else FAIL
        if is_last or outcome == FAIL:
            self.end_job(lab)
        return Result(outcome, output)
