# SPDX-License-Identifier: GPL-2.0-or-later
"""How to run and check the libraries, MPI, and rdma-core's own tests."""

import functools
import json
import re
from pathlib import Path

from machines import exchange
from perftest_runs import LATE_CONNECT
from programs import PAYLOAD, moved_by

CANNOT_PASS = Path(__file__).with_name("rdma_core_cannot_pass.txt")


def ucx_settings(guests):
    """Soft-RoCE does not tell UCX which kind of header a datagram had."""
    return ["UCX_TLS=rc_verbs,ud_verbs,self",
            *["UCX_UD_VERBS_ETH_DGID_CHECK=n"
              for guest in guests
              if not guest.has_device or guest.uses_adapter]]


def rds(server, client):
    for guest in (server, client):
        guest.run("modprobe rds_rdma")
        program = guest.put(PAYLOAD / "rds_echo.py")
    for output in exchange(server, f"{program} {server.ipv4}", client,
                           f"{program} {client.ipv4} {server.ipv4}",
                           port=4000):
        assert "100 messages" in output, output


def ucx_perftest(test, server, client):
    command = f"env {' '.join(ucx_settings([server, client]))} ucx_perftest"
    _, output = exchange(server, command, client,
                         f"{command} {server.ipv4} -t {test} -n 100 -w 10",
                         port=13337)
    assert re.search(r"Final: +100 ", output), output


def fi_pingpong(server, client):
    command = "fi_pingpong -p verbs -e msg -c -I 20 -S 65536"
    _, output = exchange(server, command, client, f"{command} {server.ipv4}",
                         port=47592)
    assert re.search(r"64k +20 +=20", output), output


def rstream(server, client):
    command = "rstream -S 100000 -C 10 -I 2 -T verify"
    _, output = exchange(server, command, client,
                         f"{command} -s {server.ipv4}", port=7471)
    assert "custom" in output and "failed" not in output, output


def qperf(server, client):
    tests = ["rc_bw", "rc_lat", "rc_rdma_read_bw", "rc_rdma_write_bw",
             "ver_rc_fetch_add", "ver_rc_compare_swap"]
    _, output = exchange(
        server, "qperf", client,
        f"{LATE_CONNECT} qperf {server.ipv4} -cm1 -t 1 {' '.join(tests)} quit",
        port=19765)
    assert len(re.findall(r"= +[1-9]", output)) == len(tests), output


CHECKS = {
    "rds": rds, "fi_pingpong": fi_pingpong, "rstream": rstream, "qperf": qperf,
    **{f"ucx_perftest {test}": functools.partial(ucx_perftest, test)
       for test in ("tag_bw -s 100000", "ucp_get -s 5000")},
}


def run_mpi(guests, ranks=2, link=""):
    """That many on each guest. mpirun starts them through a bare shell."""
    for guest in guests:
        program = guest.put(PAYLOAD / "mpi_check.py")
        agent = guest.put(PAYLOAD / "remote-shell")
    daemon = "exec socat tcp-listen:514,reuseaddr exec:sh,stderr"
    daemons = [guest.start(daemon, 600) for guest in guests[1:]]
    hosts = ",".join(f"{guest.ipv4}:{ranks}" for guest in guests)
    with moved_by(guests[0]) as moved:
        output = guests[0].run(
            f"mpirun --allow-run-as-root --host {hosts} --bind-to none "
            f"--mca plm_rsh_agent {agent} --mca plm_rsh_no_tree_spawn 1 "
            "--mca pml ucx --mca osc ucx --mca btl self "
            "--mca opal_common_ucx_tls any --mca opal_common_ucx_devices any "
            "--mca mpi_yield_when_idle 1 "
            f"-x {' -x '.join(ucx_settings(guests))} {program}", 600)
    for shell in daemons:
        shell.wait(60)
    for guest in guests:
        passed = f"of {ranks * len(guests)} passed on guest{guest.number}"
        assert output.count(passed) == ranks, output
    if guests[0].uses_adapter:
        assert moved["verbs_send_bytes"] > 500000
    else:
        assert min(moved[f"{link}tx_bytes"], moved[f"{link}rx_bytes"]
                   ) > ranks * (len(guests) - 1) * 1000000


def rdma_core_outcomes(guest, wrapper=""):
    program = guest.put(PAYLOAD / "rdma_core_suite.py")
    return json.loads(guest.run(f"{wrapper} {program} --gid 1",
                                600).splitlines()[-1])


def run_rdma_core_suite(guest):
    outcomes = rdma_core_outcomes(guest)
    listed = set(re.findall(r"^tests\.\S+", CANNOT_PASS.read_text(), re.M))
    assert {name: why for name, why in outcomes["failed"].items()
            if name not in listed} == {}
    assert listed == set(outcomes["failed"])
    assert len(outcomes["passed"]) >= 53
    assert len([name for name in outcomes["passed"] if ".test_rdmacm." in name]
               ) >= 7, outcomes["skipped"]
