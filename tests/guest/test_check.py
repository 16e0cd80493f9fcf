# SPDX-License-Identifier: GPL-2.0-or-later
"""pvrdma-check on each strict model and on Soft-RoCE, with each mistake."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from check_hosts import (ADDRESS, ADDRESS6, CHECK, ONE_TEST, SECOND_PORT,
                         ModelHost, Report, SoftRoceHost, check)
from nested import script

extended = pytest.mark.extended
MODELS = ["mlx5", "bnxt_re", "irdma"]
HUGE_TEST = "/verbs/region_of_256_mib_in_runs"
ADD_IPV6 = f"ip address add {ADDRESS6}/64 dev port0 nodad"
VIRTUAL_FUNCTION = ("mount -t tmpfs net /sys/class/net; "
                    "mkdir -p /sys/class/net/port0/device/physfn/net/port0.5")
ARP_FIX = ("sysctl net.ipv4.conf.port0.arp_ignore=1 "
           "net.ipv4.conf.port0.arp_announce=2 "
           "net.ipv4.conf.port0/5.arp_ignore=1 "
           "net.ipv4.conf.port0/5.arp_announce=2")
# The mistake, the checks that fail, and the first one's fix. Where a fourth
# part is true, that fix is a command, and must cure them.
MISTAKES = {
    "link down": ("ip link set port0 down", ["link"], "ip link set port0 up",
                  True),
    "small MTU": ("ip link set port0 mtu 1000", ["mtu"],
                  "ip link set port0 mtu 1500", True),
    "no address": ("ip -4 address flush dev port0", ["gids"],
                   "ip address add ADDRESS/LENGTH dev port0", False),
    "full GID table": ("seq -f 'address add 2001:db8:8::%g/128 dev port0 "
                       "nodad' {crowd} | ip -batch -", ["gids"],
                       "remove addresses from port0", False),
    "two ports": (SECOND_PORT, ["arp"], ARP_FIX, True),
    "half the ARP settings": (
        f"{SECOND_PORT}; {ARP_FIX.rpartition(' ')[0]} >/dev/null", ["arp"],
        "sysctl net.ipv4.conf.port0/5.arp_announce=2", True),
    "physical function's ARP": (VIRTUAL_FUNCTION, ["arp"], ARP_FIX, True),
    "physical function's MTU": (
        f"{VIRTUAL_FUNCTION}; {ARP_FIX} >/dev/null; "
        "ip link set port0.5 mtu 1500", ["mtu"],
        "ip link set port0.5 mtu 9000", True),
    "socket of another user": (
        "chmod 0 /run/mux-{adapter}-1; "
        "AS='setpriv --bounding-set -dac_override'", ["connection-manager"],
        "--owner", False),
}


@pytest.fixture
def soft_roce(host_and_peer):
    return SoftRoceHost(host_and_peer[0])


def expect_mistake_found(host, name):
    mistake, failures, fix, cures = MISTAKES[name]
    mistake = mistake.format(adapter=host.adapter, crowd=host.crowd)
    before, _, after = host.run(
        f"{mistake}\ncheck --json {ONE_TEST}\n" + cures * (
            f"echo cured; {fix} >/dev/null; check --json {ONE_TEST}")
    ).partition("cured\n")
    report = Report(before)
    assert report.named("failed") == set(failures), before
    assert fix in report.checks[failures[0]]["fix"]
    assert not cures or Report(after)["passed"], after


def expect_all_passed(report, at_least):
    assert report["passed"], [each for each in report["checks"]
                              + report["tests"] if "fix" in each]
    assert len(report.named("passed", "tests")) >= at_least


def test_each_model_passes():
    """The model aborts if a test asks for an address that is not the host's.

    Between them, the hosts have each address family alone, and two MTUs.
    """
    with ThreadPoolExecutor() as pool:
        mlx5, bnxt_re, irdma = pool.map(
            check, map(ModelHost, MODELS),
            [ADD_IPV6, "ip link set port0 mtu 1500",
             f"ip -4 address flush dev port0; {ADD_IPV6}"], [""] * 3)
    for report, offer in ((mlx5, [True, True, True, 4096, 16]),
                          (bnxt_re, [True, True, False, 1024, 4]),
                          (irdma, [False, False, True, 4096, 8])):
        expect_all_passed(report, 100)
        assert [report["offer"][name] for name in (
            "srqs", "atomics", "fast_registration", "active_mtu",
            "max_sge")] == offer
    assert "/fast_reg/remote_invalidation" in mlx5.named("passed", "tests")
    assert {"/fast_reg/remote_invalidation",
            "/transfer/ipv6"} < bnxt_re.named("skipped", "tests")
    assert {"/transfer/atomics",
            "/transfer/ipv4"} < irdma.named("skipped", "tests")


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.parametrize("adapter", MODELS)
def test_mistake_on_a_model(adapter, name):
    expect_mistake_found(ModelHost(adapter), name)


@pytest.mark.parametrize("adapter", MODELS)
def test_mistakes_beside_the_network_on_a_model(adapter):
    report = check(ModelHost(adapter, traits=""), "ulimit -l 64; exec 9>&-; "
                   "rm /run/mux-*; sysctl -q net.ipv4.conf.all.arp_ignore=1")
    assert "ulimit -l unlimited" in report.checks["locked-memory"]["fix"]
    assert "all.arp_ignore=0" in report.checks["arp"]["fix"]
    assert {"locked-memory", "connection-manager"} <= report.named("failed")
    report = check(
        ModelHost(adapter), "mount -t tmpfs class /sys/class; mkdir -p "
        f"/sys/class/infiniband/{adapter}/ports/1/cm_rx_msgs")
    assert "modprobe -r" in report.checks["connection-manager"]["fix"]


@pytest.mark.parametrize("adapter, options, name, words", [
    ("mlx5_0", "", "adapter", "give IBDEV one of: mlx5 bnxt_re"),
    ("mlx5", "--port 2", "adapter", "give --port a number from 1 to 1"),
    ("mlx5", "--interface eth9", "adapter", "leave --interface out"),
    ("mlx5", "--interface port0.5", "gids", "with --interface"),
    ("hns", "", "device", "use another adapter"),
    ("mlx5_that_ignores_the_flag", "", "device", "use another adapter"),
    ("unknown", "", "provider", "--trust-guest"),
    ("unknown_that_scatters", "--trust-guest", "device", "another adapter"),
])
def test_adapter_that_cannot_be_used(adapter, options, name, words):
    report = check(ModelHost(adapter), options=options)
    assert report.named("failed") == {name} and not report["tests"]
    assert words in report.checks[name]["fix"]


def test_unread_provider_is_tested_on_request():
    report = check(ModelHost("unknown"), options=f"--trust-guest {ONE_TEST}")
    expect_all_passed(report, 1)
    assert "provider" in report.named("warning")


def test_no_option_makes_a_window_on_soft_roce():
    report = check(ModelHost("rxe", "may-lock no-windows"),
                   options="--trust-guest --tests /fast_reg")
    expect_all_passed(report, 2)
    assert not report["offer"]["fast_registration"]
    assert not report["offer"]["send_with_invalidate"]


@extended
def test_adapter_that_delivers_nothing_gets_no_test():
    report = check(ModelHost("bnxt_re", "may-lock loses-packets"))
    assert report.named("failed") == {"loopback"} and not report["tests"]


@pytest.mark.parametrize("trait, words", [
    ("crashes", "it crashed: Killed"),
    ("fails", "assertion failed"),
    pytest.param("hangs", "did not end within 30 seconds", marks=extended)])
def test_one_test_hides_no_other(trait, words):
    report = check(ModelHost("mlx5", f"may-lock {trait}"),
                   options="--tests /verbs/re")
    failed, *rest = report["tests"]
    assert failed["name"] == HUGE_TEST and words in failed["detail"]
    assert {each["status"] for each in rest} == {"passed"}
    assert report.named("failed") == {"conformance"}


def test_text():
    shown = ModelHost("bnxt_re").run(f"{SECOND_PORT}; check -t /fast_reg")
    assert re.search(rf"^FAILED +arp: .*\n +fix: {ARP_FIX}$", shown, re.M)
    assert "\npassed   conformance: 2 of 2 tests\n" in shown
    assert re.search(r"^skipped .*: \d+, as .* no fast registration$", shown,
                     re.M)
    assert re.search(r"offered:\n(  .*\n)*  fast_registration +no\n", shown)
    assert shown.count("no type 2 memory windows") == 1


@pytest.mark.parametrize("arguments, words", [
    ([], "name the RDMA adapter"), (["a", "b"], "unexpected argument 'b'"),
    (["a", "-p", "0"], "from 1 to 255"), (["a", "--jsn"], "--jsn"),
    (["a", "-t", "errors"], "such as /transfer/ipv4")])
def test_wrong_command_line(arguments, words):
    refused = subprocess.run([CHECK, *arguments], text=True,
                             capture_output=True)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert words in refused.stderr


def test_connection_managers_owner_on_soft_roce(host_and_peer):
    host = host_and_peer[0]
    command = f"{CHECK} rxe0 --json {ONE_TEST}; echo $?"
    host.start_mux()
    host.run("modprobe rdma_ucm")
    expect_all_passed(Report(host.outside(command).output), 1)
    host.stop_mux()
    nobody = Report(host.outside(command).output)
    host.release_connection_manager()
    host.run("modprobe rdma_ucm")
    kernel = Report(host.outside(command).output)
    for report, words in ((nobody, "no rdmacm-mux"), (kernel, "ib_cm has")):
        assert report.named("failed") == {"connection-manager"}
        assert words in report.checks["connection-manager"]["detail"]


@extended
@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_on_soft_roce(soft_roce, name):
    expect_mistake_found(soft_roce, name)


@extended
def test_too_little_locked_memory_on_soft_roce(soft_roce):
    report = check(
        soft_roce, "ulimit -l 8192; AS='setpriv --bounding-set -ipc_lock'",
        "--tests /verbs/re")
    assert report.named("failed") == {"locked-memory", "conformance"}
    assert report.named("failed", "tests") == {HUGE_TEST}
    assert "locked-memory limit" in report["tests"][0]["fix"]


@extended
def test_ipv6_alone_on_soft_roce(soft_roce):
    expect_all_passed(check(
        soft_roce, f"ip -4 address flush dev port0; {ADD_IPV6}",
        "--tests /datagram"), 4)


# Without IPv6 the kernel sends nothing of its own accord.
WATCH = """
ip link set port0 mtu 1500
for each in port0 port0/5 far0 far1; do
    sysctl -q net.ipv6.conf.$each.disable_ipv6=1
done
sent() { cat /sys/class/net/port0/statistics/tx_packets; }
ip route add default via 198.51.100.254 metric 9
settings() {
    ip address; ip route show table all; ip rule; sent
    ip -4 neighbour | cut -d ' ' -f 1 | sort
    cut -d ' ' -f 1 /proc/modules; sysctl net vm | grep -v '_count ='
}
settings >/run/before 2>&1
AS='setpriv --reuid 65534 --regid 65534 --clear-groups'
chmod 666 /run/mux-rxe1-1 /dev/infiniband/uverbs*
check --json
settings 2>&1 | diff /run/before -
quiet=$(sent); bash -c 'echo >/dev/udp/198.51.100.9/9'; [ $(sent) != $quiet ]
"""
PROBES = """
mount -t tracefs none /sys/kernel/tracing; cd /sys/kernel/tracing;
for each in alloc_mw invalidate_mw create_qp; do
echo p:$each rdma_rxe:rxe_$each >>kprobe_events; done;
echo 1 >events/kprobes/enable
"""
END_PROBES = """
cd /sys/kernel/tracing; cat kprobe_profile; echo 0 >events/kprobes/enable;
: >kprobe_events; cd /; umount /sys/kernel/tracing
"""


@pytest.mark.slow
def test_whole_run_on_soft_roce_leaves_no_trace(soft_roce):
    """As a user, with a default route that would carry any stray packet.

    The script's last line shows that the port's counter would have told.
    """
    soft_roce.host.run(script(PROBES))
    try:
        report = Report(soft_roce.run(WATCH))
    finally:
        calls = dict(re.findall(r"(\w+) +(\d+) +\d+",
                                soft_roce.host.run(script(END_PROBES))))
    expect_all_passed(report, 100)
    assert ADDRESS in report.checks["loopback"]["detail"]
    assert int(calls.pop("create_qp")) >= len(report["tests"])
    assert calls == {"alloc_mw": "0", "invalidate_mw": "0"}
