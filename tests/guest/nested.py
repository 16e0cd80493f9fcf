"""An RDMA host where there is no adapter: a guest with Soft-RoCE and KVM.

It sees this machine's files, read-only, and runs our QEMU and rdmacm-mux from
them. Its own guests are routed through taps. The host takes all traffic for an
address that is a GID, so everyone has a second one, for TCP.
"""

import contextlib
import os
import shlex
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cables import cable
from programs import check_kernel
from pvrdma_lab.errors import LabError
from pvrdma_lab.files import BUILD, QEMU, SERVER, debian_program, tools_disk
from pvrdma_lab.guest import COMMAND_SECONDS, SHELLS, Guest, Machine
from pvrdma_lab.shell import Result

MUX = QEMU.with_name("rdmacm-mux")
MUX_SOCKET = "/run/mux-rxe0-1"
RDMA_PREFIXES = "192.0.2.0/25+2001:db8::/64+fe80::/64"
MTU = 9000
FIRST_NESTED = 11
MAX_NESTED = 5
MESSAGES = 2000
# The same on each host, as a guest that moves keeps its neighbour table.
TAP_MAC = "52:54:00:00:ff:00"
# Its monitor, its shells and its log.
PORTS_PER_NESTED = SHELLS + 2

# Where sanitizers and coverage counts go. The host can write only there.
REPORTS = BUILD / "reports"
INSTRUMENTS = ("ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS",
               "GCOV_PREFIX")

# Each timer tick of a nested guest costs milliseconds of emulation. So it gets
# a periodic timer, which KVM holds to 50 ticks a second instead of 250.
PERIODIC_TICK = "highres=off nohz=off lapic=notscdeadline"
TICK_US = 20000

PREPARE = f"""
modprobe -a virtio_net 9p 9pnet_virtio ib_umad tun kvm_amd; mkdir /host;
mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host;
mount -t 9p -o trans=virtio reports /host{REPORTS};
for each in dev proc sys; do mount --rbind /$each /host/$each; done;
echo {TICK_US} >/sys/module/kvm/parameters/min_timer_period_us;
echo always >/sys/kernel/mm/transparent_hugepage/shmem_enabled;
mount -t tmpfs run /host/run; cd /proc/sys/net;
echo 1 >ipv4/conf/all/forwarding; echo 1 >ipv6/conf/all/forwarding;
echo 1 >ipv4/conf/all/proxy_arp; echo 1 >ipv6/conf/all/proxy_ndp;
echo 1 >ipv4/conf/all/accept_local
"""
ADD_TAP = """
/bin/ip tuntap add {tap} mode tap;
ip link set {tap} address {mac} mtu {mtu} up;
ip route replace {tcp_address} dev {tap};
echo 0 >/proc/sys/net/ipv4/neigh/{tap}/proxy_delay;
echo 1 >/proc/sys/net/ipv6/conf/{tap}/proxy_ndp;
/bin/ip neighbour add proxy 2001:db8::2 dev {tap}
"""


def script(text: str) -> str:
    return "set -e;" + text.replace("\n", " ")


def old_qemu() -> dict[str, Any]:
    """NestedGuest's arguments for Debian's QEMU 7.2 and its own pvrdma."""
    qemu = debian_program("qemu-system-x86", "usr/bin/qemu-system-x86_64",
                          "bookworm")
    return {"qemu": [*qemu, "-L", str(BUILD / "share/qemu")],
            "ram": "memory-backend-ram", "properties": ",netdev=eth0"}


def among_our_files(command: str) -> str:
    settings = [f"{name}={os.environ[name]}" for name in INSTRUMENTS
                if name in os.environ]
    return f"chroot /host {shlex.join(['/usr/bin/env', *settings])} {command}"


def give_tcp_address(machine: Machine) -> None:
    machine.tcp_address = f"192.0.2.{128 + machine.number}"


class RdmaHost(Guest):
    """A guest with the adapter rxe0."""

    # vmxnet3 drops jumbo frames once forwarding has turned its LRO off.
    nic = "virtio-net"

    def __init__(self, folder: Path, netdev: str,
                 pass_fds: Sequence[int] = (), number: int = 1) -> None:
        self.folder = folder
        self.first_nested = FIRST_NESTED + (number - 1) * MAX_NESTED
        self.mux_pid: str | None = None
        self.spare_connections = []
        self.nested_count = 0
        ports, theirs = [], []
        for slot in range(MAX_NESTED):
            pairs = [socket.socketpair() for _ in range(SHELLS + 1)]
            self.spare_connections.append([ours for ours, _ in pairs])
            theirs += [end for _, end in pairs]
            ports += [f"socket,fd={end.fileno()}" for _, end in pairs]
            ports.append(f"file,path={self.nested_log(slot)}")
        REPORTS.mkdir(exist_ok=True)
        super().__init__(
            number, folder, netdev, device=None, ports=ports,
            pass_fds=[*pass_fds, *(end.fileno() for end in theirs)],
            options=["-cpu", "EPYC,+svm,+npt", "-m", "4G",
                     "-fsdev", "local,id=host,path=/,security_model=none,"
                               "readonly=on,multidevs=remap",
                     "-fsdev", f"local,id=reports,path={REPORTS},"
                               "security_model=none",
                     # After the serial ports, whose names count devices.
                     "-device", "virtio-9p,fsdev=host,mount_tag=host,addr=11",
                     "-device", "virtio-9p,fsdev=reports,mount_tag=reports,"
                                "addr=13"])
        for end in theirs:
            end.close()
        give_tcp_address(self)

    def nested_log(self, slot: int) -> Path:
        return self.folder / f"guest{self.first_nested + slot}.log"

    def prepare(self) -> None:
        self.run(script(PREPARE))
        self.configure("rxe", MTU)

    def release_connection_manager(self) -> None:
        self.run("[ ! -e /sys/module/ib_cm ] || rmmod rdma_ucm rdma_cm ib_cm")

    def outside(self, command: str, seconds: int = COMMAND_SECONDS) -> Result:
        """Runs a shell command among this machine's files."""
        command = "exec " + among_our_files(
            f"/bin/sh -c {shlex.quote(command)}")
        return self.start(command, seconds).wait(seconds + 30)

    def spawn(self, command: str, log: str) -> str:
        """Starts one of this machine's programs. Returns its process id."""
        return self.run(f"ulimit -l unlimited; {among_our_files(command)} "
                        f">{log} 2>&1 & echo $!").strip()

    def end(self, pid: str, signal: str = "TERM") -> None:
        self.run(f"kill -{signal} {pid}; while grep -qs '^State:.[^Z]' "
                 f"/proc/{pid}/status; do sleep 0.05; done")

    def start_mux(self, options: str = f"--add-addresses {RDMA_PREFIXES}",
                  unload: bool = True) -> None:
        self.stop_mux()
        if unload:
            self.release_connection_manager()
        self.run(": >/tmp/mux.log")
        self.mux_pid = self.spawn(f"{MUX} -d rxe0 -s /run/mux {options}",
                                  "/tmp/mux.log")
        self.run("until grep -q listening /tmp/mux.log; do sleep 0.05; "
                 f"kill -0 {self.mux_pid} || {{ cat /tmp/mux.log; exit 1; }}; "
                 "done")

    def stop_mux(self, signal: str = "TERM") -> None:
        if self.mux_pid:
            self.end(self.mux_pid, signal)
            self.mux_pid = None

    def stop(self) -> None:
        super().stop()
        for connections in self.spare_connections:
            for connection in connections:
                connection.close()


class NestedGuest(Machine):
    """A VM under the RDMA host's KVM."""

    def __init__(self, host: RdmaHost, *, properties: str = "",
                 adapter: bool = True, mux: bool = True, tools: bool = False,
                 ram: str = "memory-backend-memfd", hpet: bool = True,
                 qemu: Sequence[str] = (str(QEMU),),
                 served: bool = False, incoming: Machine | None = None,
                 steered: bool = False) -> None:
        """`steered` gives it one address for both RDMA and TCP."""
        slot = host.nested_count
        if slot == MAX_NESTED:
            raise LabError(f"an RDMA host serves only {MAX_NESTED} guests")
        host.nested_count += 1
        super().__init__(incoming.number if incoming else
                         host.first_nested + slot, host.folder)
        self.log = host.nested_log(slot)
        self.connect(host.spare_connections[slot])
        if not steered:
            give_tcp_address(self)
        self.host = host
        self.uses_adapter = adapter
        tap = f"tap{host.first_nested + slot}"
        host.run(script(ADD_TAP.format(tap=tap, mtu=MTU, mac=TAP_MAC,
                                       tcp_address=self.tcp_address)))

        first = SHELLS + 1 + slot * PORTS_PER_NESTED
        *channels, log = (f"/dev/vport0p{first + i}"
                          for i in range(PORTS_PER_NESTED))
        options = ["-accel", "kvm", "-cpu", "host", "-m", "768M",
                   "-object", f"{ram},id=ram,size=768M,share=on",
                   "-machine", "memory-backend=ram,sata=off,smbus=off"]
        if tools:
            options += tools_disk()
        if incoming:
            options += ["-incoming", "defer"]
        # Its ticks take a fifth of the host, but keep the guest's time.
        if not hpet:
            options += ["-machine", "hpet=off"]
        if adapter:
            properties = f",ibdev=rxe0{properties}"
        else:
            host.run(f"ip route add {self.ipv4} dev {tap}")
        netdev: str | list[str] = f"tap,ifname={tap},script=no,downscript=no"
        device = f"pvrdma{properties}"
        self.pids = []
        if served:
            netdev = self.serve(
                tap, properties + f",mad-chardev={MUX_SOCKET}" * adapter)
        elif adapter and mux:
            options += ["-chardev", f"socket,id=mux,path={MUX_SOCKET}"]
            device += ",mad-chardev=mux"
        self.pid = host.spawn(shlex.join([*qemu, *self.arguments(
            netdev, device, [f"pipe,path={path}" for path in channels],
            options, PERIODIC_TICK)]), log)
        self.pids.insert(0, self.pid)

    def serve(self, tap: str, properties: str) -> list[str]:
        """Starts pvrdma-server. Returns QEMU's arguments for it."""
        folder, self.server_log = f"/run/{tap}", f"/tmp/{tap}.log"
        self.pids.append(self.host.spawn(shlex.join([
            str(SERVER), "--dir", folder, "--uplink", f"tap,ifname={tap}",
            "--vm", f"a,mac={self.mac.hex(':')},mtu={MTU}{properties}"]),
            self.server_log))
        self.host.run(
            f"until grep -qs listening {self.server_log}; do sleep 0.05; kill "
            f"-0 {self.pids[0]} || {{ cat {self.server_log}; exit 1; }}; done")
        return self.host.run(f"cat /host{folder}/a.args").splitlines()

    def exits(self, kind: str = "mmio_exits") -> int:
        """KVM's count. Its "exits" also has those that stay in the kernel."""
        vcpu, = self.monitor.execute(
            "query-stats", target="vcpu",
            providers=[{"provider": "kvm", "names": [kind]}])
        return int(vcpu["stats"][0]["value"])

    def exits_per(self, messages: int, kind: str,
                  send: Callable[[int], object]) -> float:
        """For each message. Two runs cancel a program's set-up out."""
        spent = []
        for count in (messages, 2 * messages):
            before = self.exits(kind)
            send(count)
            spent.append(self.exits(kind) - before)
        return (spent[1] - spent[0]) / messages

    def exits_per_message(self, program: str, window: int = 1) -> float:
        """To QEMU, of send-messages."""
        return self.exits_per(
            MESSAGES, "mmio_exits",
            lambda count: self.run(f"{program} {count} {window}"))

    def stop(self) -> None:
        for pid in self.pids:
            self.host.end(pid)


@contextlib.contextmanager
def nested(host: RdmaHost, **arguments: Any) -> Iterator[NestedGuest]:
    guest = NestedGuest(host, **arguments)
    try:
        guest.wait_for_boot()
        guest.monitor.execute("query-status")
        guest.configure("pvrdma", MTU)
        yield guest
        check_kernel(guest)
    finally:
        guest.stop()


@contextlib.contextmanager
def boot_host_and_peer(
        tools: bool = False) -> Iterator[tuple[RdmaHost, Guest]]:
    """An RDMA host, cabled to guest 2, which has only Soft-RoCE."""
    with contextlib.ExitStack() as running:
        folder = Path(running.enter_context(
            tempfile.TemporaryDirectory(prefix="pvrdma-")))
        near, far = running.enter_context(cable("stream", folder))
        host = RdmaHost(folder, **near)
        running.callback(host.stop)
        peer = Guest(2, folder, device=None, tools=tools, **far)
        running.callback(peer.stop)
        give_tcp_address(peer)
        for guest in (host, peer):
            guest.wait_for_boot()
        host.prepare()
        peer.configure("rxe", MTU)
        yield host, peer
