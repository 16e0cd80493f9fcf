# SPDX-License-Identifier: GPL-2.0-or-later
"""The applications that people bring, between two devices."""

import contextlib
import hashlib
import random
import shlex
import subprocess

import pytest
from lab_user import new_user
from programs import PAYLOAD
from pvrdma_lab import kernels
from pvrdma_lab.files import cached_folder

pytestmark = pytest.mark.slow
# Debian's kernels have neither SMB Direct nor RNBD.
KERNEL_OPTIONS = """NETWORK_FILESYSTEMS CIFS CIFS_SMB_DIRECT SMB_SERVER
    SMB_SERVER_SMBDIRECT INFINIBAND_RTRS_CLIENT INFINIBAND_RTRS_SERVER
    BLK_DEV_RNBD_CLIENT BLK_DEV_RNBD_SERVER BLK_DEV_RAM TMPFS_XATTR
    SIGNALFD EVENTFD""".split()
DATA = random.Random(1).randbytes(4 << 20)
DIGEST = hashlib.sha256(DATA).hexdigest()


@contextlib.contextmanager
def started(options):
    with new_user() as user:
        (user.work / "data").write_bytes(DATA)
        user(f"up {options}")
        try:
            yield user
        finally:
            print(user("why"))


@pytest.fixture(scope="module")
def lab():
    with started(f"--root {cached_folder('tests/build-applications.sh')} "
                 "--memory 2048") as user:
        yield user


@pytest.fixture(scope="module")
def own_kernel():
    tree = cached_folder("tests/build-small-kernel.sh", *kernels.OPTIONS,
                         *KERNEL_OPTIONS)
    with started(f"--root {cached_folder('tests/build-applications.sh')} "
                 f"--kernel {tree}") as user:
        yield user


def run(lab, node, script):
    return lab(f"run --timeout 60 {node} {shlex.quote('set -e; ' + script)}")


@contextlib.contextmanager
def over_rdma(lab, least_bytes):
    lab("counters --reset")
    yield
    moved, = lab.json("counters 1")["node1"].values()
    assert moved["rx_bytes"] + moved["tx_bytes"] > least_bytes


@contextlib.contextmanager
def serving(lab, script, port=""):
    with lab.start(f"run --timeout 100 1 {shlex.quote(script)}",
                   stderr=subprocess.STDOUT) as server:
        try:
            lab(f"run 1 lab-await-listener --timeout 60 {port}")
            yield server
        finally:
            server.terminate()
            print(server.stdout.read().decode(errors="replace")[-3000:])


def test_valkey(lab):
    """Its own test client checks each value."""
    with serving(lab, "/opt/valkey/src/valkey-server --port 0 --rdma-port 6379"
                      " --rdma-bind 192.0.2.1 --protected-mode no --dir /tmp",
                 6379), over_rdma(lab, 1 << 20):
        assert "Valkey Over RDMA test [OK]" in run(
            lab, 2, "/opt/valkey/tests/rdma/rdma-test -h 192.0.2.1 -p 6379 "
                    "-t 2 -m 300 -M 400")


@pytest.mark.parametrize("pattern", ["0x1234abcd", "0x1234abce"])
def test_fio_rdma_engine(lab, pattern):
    """The server checks what it gets, as the wrong pattern shows."""
    fio = ("fio --name=rdma --ioengine=rdma --port=8998 --bs=256k --size=4m "
           "--verify=pattern")
    with serving(lab, f"{fio} --rw=read --iodepth=16 "
                      "--continue_on_error=verify"
                      " --verify_pattern=0x1234abcd 2>&1 | grep -c 'bad patt'",
                 8998) as server, over_rdma(lab, len(DATA)):
        assert "err= 0" in run(
            lab, 2, f"{fio} --rw=write --verb=send --hostname=192.0.2.1 "
                    f"--do_verify=0 --verify_pattern={pattern}")
        assert (int(server.stdout.read()) == 0) == (pattern == "0x1234abcd")


def check_disk(lab, disk):
    with over_rdma(lab, 2 * len(DATA)):
        assert DIGEST in run(lab, 2, f"""
            until [ -b {disk} ]; do sleep 0.2; done
            dd if=data of=$(echo {disk}) bs=128k oflag=direct
            dd if=$(echo {disk}) bs=36k iflag=direct,count_bytes \
                count={len(DATA)} | sha256sum""")


def test_tgt_iser(lab):
    name = "iqn.2001-04.com.example:tgt"
    node = f"iscsiadm -m node -T {name} -p 192.0.2.1 -I iser"
    with serving(lab, "tgtd -f --iser pool_sz_mb=64 & wait", 3260):
        run(lab, 1, f"""truncate -s 16M /tmp/disk
            until tgtadm --op show --mode system; do sleep 0.2; done
            tgt='tgtadm --lld iser --tid 1'
            $tgt --op new --mode target -T {name}
            $tgt --op new --mode logicalunit --lun 1 -b /tmp/disk
            $tgt --op bind --mode target -I ALL
            $tgt --op bind --mode target -Q {name}-2""")
        run(lab, 2, f"""modprobe -a ib_iser sd_mod; mkdir -p /run/lock
            echo InitiatorName={name}-2 >/etc/iscsi/initiatorname.iscsi
            iscsid; {node} -o new; {node} --login""")
        check_disk(lab, "/dev/sd?")
        run(lab, 2, f"{node} --logout")
        run(lab, 1, "killall -KILL tgtd")


def test_gloo(lab):
    with over_rdma(lab, 800000):
        assert run(lab, 1, "ssh node2 /opt/gloo-check 1 vmw_pvrdma0 & "
                           "/opt/gloo-check 0 vmw_pvrdma0; wait $!"
                   ) == 2 * "100000 sums are right\n"


def test_qemus_migration(lab):
    script = """
        ask() { echo "{'execute': '$1', 'arguments': {$2}}" >&${QEMU[1]}; }
        coproc QEMU { qemu-system-x86_64 -M none -m 16M -S -nodefaults \
            -accel tcg,tb-size=1 -display none -qmp stdio $options; }
        ask qmp_capabilities
        ask migrate-set-capabilities "'capabilities':
            [{'capability': 'events', 'state': true}]"
        ask $command "'uri': 'rdma:192.0.2.1:4444'"
        grep -m 1 'completed\\|failed\\|error' <&${QEMU[0]}
        ask pmemsave "'val': 0, 'size': 4194304, 'filename': '/tmp/ram'"
        ask quit; wait; sha256sum /tmp/ram"""
    with serving(lab, "options='-incoming defer' command=migrate-incoming;"
                      + script, 4444) as target, over_rdma(lab, len(DATA)):
        assert "completed" in run(
            lab, 2, "options='-device loader,file=data,addr=0,force-raw=on' "
                    "command=migrate;" + script)
        assert DIGEST in target.stdout.read().decode()


def test_ceph_messenger(lab):
    (lab.work / "ceph.conf").write_text("""[global]
fsid = 00000000-0000-0000-0000-000000000001
mon_host = v2:192.0.2.1:3300
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
log_file = /dev/null
osd_erasure_code_plugins = ""
mon_data = /tmp/mon
mon_data_avail_crit = 0
ms_type = async+rdma
ms_async_op_threads = 1
ms_async_rdma_device_name = vmw_pvrdma0
ms_async_rdma_gid_idx = 1
ms_async_rdma_receive_queue_len = 2048
ms_async_rdma_receive_buffers = 4096
ms_async_rdma_send_buffers = 256
ms_async_rdma_buffer_size = 16384
ms_async_rdma_polling_us = 0
""")
    (lab.work / "value").write_bytes(DATA[:60000])
    with serving(lab, "mkdir -p /run/ceph; ceph-mon -c ceph.conf -i a --mkfs "
                      "&& exec ceph-mon -c ceph.conf -i a -d", 3300), \
            over_rdma(lab, 120000):
        run(lab, 2, """python3 -c 'if True:
            import rados
            with rados.Rados(conffile="ceph.conf") as cluster:
                ask = "{\\"prefix\\": \\"config-key %s\\", \\"key\\": \\"k\\"}"
                cluster.mon_command(ask % "set", open("value", "rb").read())
                _, value, _ = cluster.mon_command(ask % "get", b"")
                open("copy", "wb").write(value)'""")
    assert (lab.work / "copy").read_bytes() == DATA[:60000]


@pytest.fixture(scope="module")
def mpich():
    prefix = cached_folder("tests/fetch-conda.sh", "mpich", "ucx>=1.19")
    with started("--host-root") as user:
        subprocess.run(["cc", "-o", user.work / "mpi-check",
                        PAYLOAD / "mpi-check.c", f"-L{prefix}/lib", "-lmpi",
                        f"-Wl,-rpath,{prefix}/lib"], check=True)
        yield user, prefix


@pytest.mark.parametrize("settings", [
    "MPIR_CVAR_CH4_NETMOD=ucx UCX_TLS=rc_verbs,ud_verbs,self",
    "MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER='verbs;ofi_rxm' "
    "UCX_MEM_MMAP_HOOK_MODE=none"],
    ids=["ucx", "ofi"])
def test_mpich(mpich, settings):
    lab, prefix = mpich
    with over_rdma(lab, 2 << 20):
        output = run(lab, 1, f"{settings} {prefix}/bin/mpiexec -hosts "
                             "node1,node2 -n 2 ./mpi-check")
    assert output.count("has 0 wrong") == 2


def test_own_kernel_runs_no_stale_code(own_kernel):
    """Unlike Debian's, this kernel is not built to clear reused pages."""
    for _ in range(3):
        assert DIGEST in run(own_kernel, 2, "sha256sum data")


def test_rnbd(own_kernel):
    run(own_kernel, 2, "echo sessname=s path=ip:192.0.2.1 "
                       "device_path=/dev/ram0"
                       " >/sys/devices/virtual/rnbd-client/ctl/map_device")
    check_disk(own_kernel, "/dev/rnbd0")


def test_smb_direct(own_kernel):
    run(own_kernel, 1, """mkdir -p /run/share /etc/ksmbd; chmod 777 /run/share
        printf '%s\\n' '[share]' path=/run/share 'read only=no' \
            >/etc/ksmbd/ksmbd.conf
        ksmbd.adduser -a root -p secret; ksmbd.mountd
        lab-await-listener 445""")
    with over_rdma(own_kernel, 2 * len(DATA)):
        assert DIGEST in run(own_kernel, 2, """
            /.lab/busybox/mount -t cifs //192.0.2.1/share /mnt \
                -o rdma,vers=3.1.1,cache=none,username=root,password=secret
            dd if=data of=/mnt/data bs=256k; sha256sum /mnt/data""")
