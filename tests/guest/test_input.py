# SPDX-License-Identifier: GPL-2.0-or-later
"""How QEMU, the server and the daemon read what users type. No guest boots."""

import json
import random
import re
import subprocess

import pytest
from bare import bare_machine
from nested import MUX
from pvrdma_lab.errors import LabError
from pvrdma_lab.files import QEMU, SERVER
from pvrdma_lab.processes import connect
from served import running_server

MAC = "52:54:00:00:00:01"
OTHER_MAC = "52:54:00:00:00:02"
PCAP_MAGIC = bytes.fromhex("d4c3b2a1")
INTEGERS = ["0", "1", "2", "02", "0x2", "0X2", "+2", " 2", "2 ", "", "-1",
            "1000", "1001", "01750", "01751", "08", "0x", "1k", "1.0", "1e2",
            "inf", "nan", "1_0", "256", "4294967296", "18446744073709551616"]
SIZES = [*INTEGERS, "1.5G", "1.5g", "2GB", "2GiB", "2 G", ".5K", "1.K", ".K",
         "+.5k", "1.5", "1.5B", "4096b", "1T", "1P", "15E", "16E", "0x10K",
         "0x1B", "0x1.8K", "1e3K", "1.5e1K", "-0.5K", "1,,5G", "1G\n", "K",
         "15.99999999999999999999E", "0.99999999999999999999K", "١"]
FLAGS = ["on", "off", "yes", "no", "true", "false", "y", "n", "ON", "True",
         "1", "0", "", " on"]


def random_sizes():
    pick = random.Random(15).choice
    return [pick(["", "0", "1", "7", "1023", "4096"])
            + pick(["", ".", ".0", ".5", ".001", ".9995", ".123456789012345"])
            + pick(["", "b", "K", "m", "G", "T", "p", "E"])
            for _ in range(100)]


def properties():
    """Those that QEMU and the server both have, with their types."""
    def listed(device):
        return dict(re.findall(r"^  ([\w-]+)=<(\w+)>", subprocess.check_output(
            [QEMU, "-device", f"{device},help"], text=True), re.M))

    others = {*listed("pci-testdev"), "loadvm-keeps-connections", "stats"}
    return {name: kind for name, kind in listed("pvrdma").items()
            if name not in others}


def in_qemu(option):
    """None if it starts; else the device's message, or "" for QEMU's own."""
    ended = subprocess.run(
        [QEMU, "-M", "q35", "-nodefaults", "-display", "none", "-S",
         "-monitor", "stdio", "-netdev", "hubport,id=net0,hubid=0",
         "-device", "vmxnet3,addr=10.0,multifunction=on,netdev=net0",
         "-device", f"pvrdma,addr=10.1,{option}"],
        input="quit\n", text=True, capture_output=True, timeout=60)
    if not ended.returncode:
        return None
    message = ended.stderr.partition(f",{option}: ")[2].strip()
    assert message, ended.stderr
    return "" if message.startswith(("Parameter", "Property")) else message


def serve(folder, *arguments):
    """None if it starts, or else its message."""
    with subprocess.Popen([SERVER, "--dir", folder, *arguments], text=True,
                          cwd=folder, stderr=subprocess.PIPE) as server:
        said = ""
        for line in server.stderr:
            said += line
            if "listening in" in line:
                server.terminate()
    assert server.returncode in (0, 1, 2), said
    return said.strip() if server.returncode else None


def compare(folder, name, spellings):
    for spelling in spellings:
        option = f"{name}={spelling}"
        theirs = in_qemu(option)
        ours = serve(folder, "--vm", f"a,mac={MAC},{option}")
        if theirs is None:
            assert ours is None, option
        elif theirs:
            assert ours and ours.endswith(
                f": {theirs}".replace("QEMU", "the server")), option
        else:
            assert ours and re.search(
                f"(?s): {name}=.* is (not a|too large|unknown)", ours), option


@pytest.mark.parametrize("name, spellings", [
    ("poll-wait-us", INTEGERS), ("hostile-timing", FLAGS),
    # The device refuses most of these, with the number that it was given.
    ("dev-caps-qp-rd-atom", SIZES), ("max-host-memory", ["1.5G", "2GB"]),
    ("doorbells", ["polled", "Polled", ""]), ("fabric", [""]),
    ("faults", ["", "DROP  Count=0x2;; delay ms=3;", "drop count=-1",
                "drop count=1,,after=2", "drop min-size=1.5k max-size=1535"]),
    pytest.param("dev-caps-qp-rd-atom", random_sizes(),
                 marks=pytest.mark.extended)],
    ids=lambda value: value if isinstance(value, str) else "")
def test_the_server_reads_a_value_as_qemu_does(tmp_path, name, spellings):
    compare(tmp_path, name, spellings)


def test_each_property_has_the_same_type_in_both(tmp_path):
    """Only a size takes 0.0K, and 256 tells 8 bits from 32."""
    telling = {"bool": ["n"], "size": ["0.0K"], "str": [],
               "uint8": ["0.0K", "256"], "uint32": ["0.0K", "256"]}
    found = properties()
    assert len(found) > 20
    for name, kind in found.items():
        compare(tmp_path, name, telling[kind])


@pytest.mark.parametrize("spelling", [
    "52-54-00-aa-bb-cc", "52:54:00:AA:BB:CC", "52-54:00-aa:bb-cc",
    "52:54:0:aa:bb:cc", "525400aabbcc", "52:54:00:aa:bb:cc:", "",
    " 52:54:00:aa:bb:cc", "52.54.00.aa.bb.cc", "52:54:00:aa:bb:+c"])
def test_the_server_reads_a_mac_as_qemu_does(spelling):
    listed = subprocess.run(
        [QEMU, "-nodefaults", "-display", "none", "-S", "-monitor", "stdio",
         "-device", f"vmxnet3,mac={spelling}"], input="info network\nquit\n",
        text=True, capture_output=True, timeout=60).stdout
    with running_server() as server:
        try:
            server.monitor.execute("device_add", id="a", mac=spelling)
        except LabError as error:
            assert "is not a unicast MAC" in str(error)
        assert re.findall(r"macaddr=([\w:]+)", listed) == [
            port["mac"] for port in server.monitor.execute("query-switch")[
                "ports"] if "mac" in port]


def test_spaces_around_keys(tmp_path):
    assert serve(tmp_path, "--vm", f"a , mac={MAC}, mtu =9000, ", "--uplink",
                 "stream, addr.type=unix, addr.path=up, server=on") is None


TCP = "stream,server=on,addr.type=inet,addr.host=127.0.0.1,addr.port="


@pytest.mark.parametrize("option, value, cause", [
    *(("--uplink", TCP + port, "is not a port from 1 to 65535")
      for port in ("99999", "65536", "0", "-1", "", "80x", " 80")),
    ("--uplink", TCP + "absent", "addr.port=absent: "),
    ("--uplink", "stream,addr.type=unix,addr.path=", "addr.path= is empty"),
    ("--vm", f"a,mac={MAC},max-host-memory=2GB", "write it like 4096, 64K"),
    ("--vm", f"a,mac={MAC},mtu=4K", "a whole number from 576 to 9000"),
    ("--vm", "a,mac=00:00:00:00:00:00", "is not a unicast MAC"),
])
def test_server_names_the_cause(tmp_path, option, value, cause):
    assert cause in (serve(tmp_path, option, value) or "")
    assert not list(tmp_path.iterdir())


def test_capture_to_standard_output(tmp_path, capfdbinary):
    assert serve(tmp_path, "--capture", "-") is None
    assert capfdbinary.readouterr().out.startswith(PCAP_MAGIC)
    assert not list(tmp_path.iterdir())


def test_only_a_server_that_starts_empties_its_capture(tmp_path):
    earlier = tmp_path / "earlier.pcap"
    earlier.write_bytes(b"x" * 100)
    assert serve(tmp_path, "--capture", earlier, "--vm",
                 f"a,mac={MAC},faults=explode")
    assert earlier.read_bytes() == b"x" * 100
    assert serve(tmp_path, "--capture", earlier) is None
    assert earlier.read_bytes().startswith(PCAP_MAGIC)
    assert earlier.stat().st_size == 24


@pytest.fixture(scope="module")
def server():
    with running_server("--vm", f"rdma0,mac={MAC}") as running:
        yield running


@pytest.fixture(scope="module", params=["qemu", "server"])
def ask(request, server):
    if request.param == "server":
        yield server.monitor.execute
    else:
        with bare_machine() as machine:
            yield machine.monitor.execute


@pytest.mark.parametrize("key", ["qp", "min-size", "max-size", "after",
                                 "count", "probability", "seed", "ms"])
def test_wrong_number_in_a_rule(ask, key):
    for value in (-1, -2**63, 1.5, 1e30, True, None, [1], "", "-1", " 1",
                  "inf", "nan", str(2**64), float("inf"), float("nan"),
                  "\udc80"):
        with pytest.raises(LabError, match=f"{key}=|only finite"):
            ask("rdma-inject", id="rdma0", fault="delay", **{key: value})
        assert ask("query-rdma-faults") == []


@pytest.mark.parametrize("key, value", [
    ("seed", 2**64 - 1), ("seed", "0X10"), ("min-size", "4k"),
    ("probability", 0.25), ("probability", "1e-3"), ("ms", "3600000")])
def test_right_number_in_a_rule(ask, key, value):
    ask("rdma-inject", id="rdma0", fault="delay", **{key: value})
    rules = ask("query-rdma-faults")
    ask("rdma-clear-faults")
    assert [rule["arguments"] for rule in rules] == [f"{key}={value}"]


@pytest.mark.parametrize("command, arguments, cause", [
    ("device_add", {"id": None, "mac": OTHER_MAC}, "id= takes a string"),
    ("device_add", {"id": "b", "mac": OTHER_MAC, "fabric": []}, "fabric= ta"),
    ("switch-set-link", {"a": MAC, "b": MAC, "cut": True}, "two different"),
    ("switch-set-link", {"loss": "nan"}, "not a number from 0 to 1"),
    ("switch-set-link", {"delay-ms": "1s"}, "not a number from 0 to"),
    ("device_del", {"id": "x" * 100000}, "a request is"),
    ("device_del", {"id": json.loads("[" * 500 + "]" * 500),
                    "more": "x" * 10000}, "a request is"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_servers_monitor_answers_a_mistake_once(server, command, arguments,
                                                cause):
    with pytest.raises(LabError, match=cause):
        server.monitor.execute(command, **arguments)
    assert len(server.monitor.execute("query-rdma")) == 1


def test_misspelt_arguments_clear_no_rule(server):
    server.monitor.execute("rdma-inject", id="rdma0", fault="drop")
    with connect(server.folder / "qmp") as client:
        client.sendall(b'{"execute": "qmp_capabilities"}\n{"execute": '
                       b'"rdma-clear-faults", "argument": {"rule": 99}}\n')
        client.settimeout(60)
        with client.makefile() as lines:
            assert "a request is" in [next(lines) for _ in range(3)][-1]
    assert len(server.monitor.execute("query-rdma-faults")) == 1
    server.monitor.execute("rdma-clear-faults")


@pytest.mark.parametrize("arguments, cause", [
    *((["-p", port], "from 1 to 255") for port in ("-1", "0", "257", "", "x")),
    (["-s", ""], "--socket is empty"), (["-s", "x" * 108], "too long"),
    (["-m", "rw"], "not an octal mode"), (["-o", "absent:"], "no user"),
    (["--allow", "192.0.2.0/33", "--allow", "192.0.2.1"], "not an address"),
])
def test_daemon_checks_its_options_before_the_adapter(arguments, cause):
    ended = subprocess.run([MUX, "-d", "absent0", *arguments], text=True,
                           capture_output=True, timeout=60)
    assert ended.returncode == 2 and cause in ended.stderr, ended.stderr
