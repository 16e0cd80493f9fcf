# SPDX-License-Identifier: GPL-2.0-or-later
"""What runs directly on an RDMA host: the driver model and rdmacm-mux."""

import pytest
from nested import MUX, MUX_SOCKET
from pvrdma_lab.files import BUILD, QEMU, TOP

DEVICE = (f"{QEMU} -M q35,memory-backend=ram -m 64M -nodefaults -display none "
          "-object memory-backend-memfd,id=ram,size=64M,share=on -S "
          "-netdev hubport,id=net0,hubid=0 "
          "-device vmxnet3,netdev=net0,addr=10.0,multifunction=on "
          "-device pvrdma,addr=10.1")
BORROWED = ["192.0.2.2/32", "2001:db8::2/128"]
extended = pytest.mark.extended


@pytest.fixture(scope="module")
def host(host_and_peer):
    yield host_and_peer[0]
    host_and_peer[0].run(f"for each in {' '.join(BORROWED)}; do "
                         "/bin/ip address del $each dev eth0; done; true")


def test_kernel_has_the_connection_manager(host):
    host.stop_mux()
    host.run("modprobe ib_cm")
    refused = host.outside(f"{MUX} -d rxe0")
    host.run("modprobe rdma_ucm")
    assert refused.status == 1
    assert "ib_cm module already has" in refused.output
    assert "modprobe -r" in refused.output


@extended
@pytest.mark.parametrize("command, fix", [
    (f"{DEVICE},ibdev=mlx5_0", "give ibdev= one of: rxe0"),
    (f"{DEVICE},ibdev=rxe0,ibport=2", "give ibport= a number from 1 to 1"),
    (f"{DEVICE},ibdev=rxe0,netdev=eth9", "leave netdev= out"),
    (f"{DEVICE},ibdev=rxe0 -device intel-iommu", "bypass_iommu=on"),
    (f"{DEVICE},ibdev=rxe0 -object memory-backend-memfd,id=huge,size=2M,"
     "hugetlb=on,share=on", "without hugetlb=on"),
    (f"{MUX} -d rxe0 -p 2", "give -p a number from 1 to 1"),
    (f"{MUX} -d rxe0", "another rdmacm-mux"),
], ids=lambda text: text[-28:])
def test_refusal_names_the_fix(host, command, fix):
    host.run("echo 1 >/proc/sys/vm/nr_hugepages")
    if not host.mux_pid:
        host.start_mux()
    refused = host.outside(command)
    assert refused.status == 1 and fix in refused.output, refused.output


def test_multiplexer(host):
    host.stop_mux()
    host.release_connection_manager()
    host.outside(f"cd {TOP} && TMPDIR=/run PVRDMA_BUILD={BUILD} "
                 "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 /usr/bin/python3 -B -m "
                 "pytest -q tests/mux/on_rdma_host.py", 300).check()


@extended
@pytest.mark.parametrize("group", [
    *(pytest.param(name, marks=pytest.mark.threads)
      for name in ("commands", "completions", "datagram", "states")),
    *(pytest.param(name, marks=[pytest.mark.threads, pytest.mark.slow])
      for name in ("adapter_events", "errors", "fast_reg", "faults",
                   "isolation", "pins", "transfer", "verbs")),
    # It needs LeakSanitizer, which cannot be had with ThreadSanitizer.
    pytest.param("classic", marks=pytest.mark.slow)])
def test_driver_model(host, group):
    """Both of its devices are on rxe0, so the host has the peer's address."""
    host.start_mux("")
    for address in BORROWED:
        host.run(f"/bin/ip address replace {address} dev eth0")
    output = host.outside(
        f"ulimit -l unlimited; G_SLICE=always-malloc "
        f"PVRDMA_TEST_MUX={MUX_SOCKET} setpriv --bounding-set -ipc_lock "
        f"{BUILD}/unit/tests/run-on-host -p /{group}", 900).check()
    assert f"\nok 1 /{group}/" in output
