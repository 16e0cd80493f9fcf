# SPDX-License-Identifier: GPL-2.0-or-later
"""A node's boot, when its kernel has trouble."""

import re
import shlex

from lab_user import new_user
from machines import boot
from programs import check_kernel, eventually, put_program, rping
from pvrdma_lab.files import BUILD, QEMU, image
from pvrdma_lab.guest import network_arguments
from pvrdma_lab.kernels import archived

TRACE = """set -e; mount -t tracefs none /sys/kernel/tracing
cd /sys/kernel/tracing
echo 'p:probe vmw_pvrdma:pvrdma_pci_probe
p:queue vmw_pvrdma:pvrdma_netdevice_event
p:handle vmw_pvrdma:pvrdma_netdevice_event_work' >kprobe_events
echo 1 >events/kprobes/enable
"""
# The driver follows a null pointer at the next netdev once its vmxnet3 is
# gone. The script ends well, as a boot did whose worker had crashed.
OOPS = """#!/bin/sh
modprobe vmw_pvrdma
echo 1 >/sys/bus/pci/devices/0000:00:10.0/remove
ip link add type veth
until dmesg | grep -q 'end trace'; do sleep 0.1; done
"""


def test_no_event_meets_a_device_that_is_half_probed(tmp_path):
    """At real-time priority, the worker runs only when a probe sleeps."""
    second = network_arguments(1, "hubport,hubid=1", "pvrdma", index=1)
    with boot(tmp_path, {"netdev": "hubport,hubid=0",
                         "options": second}) as (guest,):
        guest.run(TRACE)
        guest.run(f"LAB_DEVICES=2 {put_program(guest, 'real-time')} "
                  "lab-network pvrdma 1 1500")
        steps = re.findall(r": (probe|queue|handle):",
                           guest.run("cat /sys/kernel/tracing/trace"))
        assert "handle" in steps
        # A probe queues its own events last.
        assert [after for step, after in zip(steps, steps[1:])
                if step == "probe"] == ["queue", "queue"]
        assert guest.run("ibv_devinfo").count("PORT_ACTIVE") == 2
        assert guest.run(
            "cat /sys/class/infiniband/*/ports/1/gid_attrs/ndevs/[012]"
        ).split() == 3 * ["eth0"] + 3 * ["eth1"]
        rping("ipv4", guest, guest)
        check_kernel(guest)


def test_up_fails_on_an_oops(tmp_path):
    script = tmp_path / "root/commands/lab-network"
    script.parent.mkdir(parents=True)
    script.write_text(OOPS)
    initramfs = tmp_path / "initramfs"
    initramfs.write_bytes(b"".join([(image() / "initramfs.cpio").read_bytes(),
                                    *archived(tmp_path / "root", {script})]))
    qemu = tmp_path / "bin" / QEMU.name
    qemu.parent.mkdir()
    qemu.write_text(f'#!/bin/sh\nexec {shlex.quote(str(QEMU))} "$@" '
                    f"-initrd {initramfs}\n")
    qemu.chmod(0o755)
    (tmp_path / "bin/pvrdma-server").symlink_to(BUILD / "bin/pvrdma-server")
    with new_user() as user:
        user.variables["PVRDMA_BUILD"] = str(tmp_path)
        status, _, errors = user.attempt("up -n 1 --cold --memory 512")
    assert status == 125 and "node 1 did not start" in errors
    assert "pvrdma_netdevice_event_work" in errors


def test_several_emulated_processors_keep_the_tsc():
    """Any other clock makes each reading of the time leave the guest."""
    clock = "cat /sys/devices/system/clocksource/*/current_clocksource"
    with new_user() as user, user.lab(nodes=1, cpus=2, accel="tcg") as lab:
        node, = lab.nodes
        eventually(lambda: node.run(clock).stdout == "tsc\n")
        node.migrate()
        assert node.run(f"sleep 1; {clock}").stdout == "tsc\n"
