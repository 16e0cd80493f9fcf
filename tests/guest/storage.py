# SPDX-License-Identifier: GPL-2.0-or-later
"""The kernel's storage protocols: how to serve each, use it, and check it."""

import contextlib

from nested import script

DISKS = """
modprobe brd rd_nr=3 rd_size=65536;
grep -q configfs /proc/mounts || mount -t configfs none /sys/kernel/config;
"""
LIO_DISK = """
modprobe -a target_core_iblock {module}; cd /sys/kernel/config/target;
mkdir -p core/iblock_0/{disk}; store=$PWD/core/iblock_0/{disk};
echo udev_path=/dev/{disk} >$store/control; echo 1 >$store/enable;
"""
SCSI_DISK = """
until [ -b /dev/sd? ] && dd if=$(echo /dev/sd?) of=/dev/null count=1 2>&-;
do sleep 0.1; done; echo /dev/sd?
"""
FIO = ("fio --name=check --filename={path} --size={mebibytes}m --rw=randwrite "
       "--ioengine=libaio --direct=1 --iodepth=128 --verify=crc32c "
       "--bssplit=512/25:4k/25:36k/20:256k/20:1m/10 --blockalign=512 "
       "--verify_fatal=1 --verify_state_save=0")
# NFS would split a larger I/O into calls that overlap.
ONE_AT_A_TIME = "--iodepth=1 --bssplit=4k/30:36k/70"


class Protocol:
    """Shell scripts. `attach` prints the file or disk for fio, last."""

    def __init__(self, serve, attach, detach):
        self.scripts = {"serve": serve, "attach": attach, "detach": detach}

    def run(self, step, guest, target, seconds=120):
        return guest.run(script(self.scripts[step].replace("IP", target.ipv4)),
                         seconds)

    def serve(self, target):
        """Once for each guest."""
        served = vars(target).setdefault("served", set())
        if self not in served:
            self.run("serve", target, target)
            served.add(self)

    @contextlib.contextmanager
    def attached(self, target, initiator):
        self.serve(target)
        path = self.run("attach", initiator, target).split()[-1]
        try:
            yield path
        finally:
            self.run("detach", initiator, target)

    def check(self, target, initiator, mebibytes=32):
        with self.attached(target, initiator) as path:
            run_fio(initiator, path, mebibytes)


def can_resend(initiator):
    """Soft-RoCE repeats queued registrations too, which fails its own QP."""
    return initiator.has_device


def check_fio(output):
    assert "err= 0" in output and "READ: bw=" in output, output


def run_fio(initiator, path, mebibytes, options=""):
    command = FIO.format(path=path, mebibytes=mebibytes)
    check_fio(initiator.run(f"{command} {options}", 240))


NVME_PORT = "/sys/kernel/config/nvmet/ports/1"
NVME = Protocol(
    serve=DISKS + f"""
modprobe nvmet_rdma; cd /sys/kernel/config/nvmet;
mkdir -p subsystems/lab/namespaces/1 ports/1;
echo 1 >subsystems/lab/attr_allow_any_host;
echo -n /dev/ram0 >subsystems/lab/namespaces/1/device_path;
echo 1 >subsystems/lab/namespaces/1/enable; cd {NVME_PORT};
echo rdma >addr_trtype; echo ipv4 >addr_adrfam; echo IP >addr_traddr;
echo 4420 >addr_trsvcid; ln -s ../../subsystems/lab subsystems/lab
""", attach="""
modprobe nvme_rdma; nvme connect -t rdma -a IP -n lab --reconnect-delay 1
--hostid $(cat /proc/sys/kernel/random/uuid);
until [ -b /dev/nvme?n1 ]; do sleep 0.1; done; echo /dev/nvme?n1
""", detach="nvme disconnect -n lab")

NFS = Protocol(
    serve="""
modprobe -a nfsd rpcrdma; mkdir -p /export /var/lib/nfs/v4recovery;
mount -t tmpfs export /export; mount -t nfsd nfsd /proc/fs/nfsd;
touch /var/lib/nfs/etab;
exportfs -i -o rw,fsid=0,insecure,no_root_squash 192.0.2.0/24:/export;
rpc.mountd -N 2 -N 3 >/dev/null 2>&1; rpc.nfsd -N 3 --rdma=20049;
echo Y >/proc/fs/nfsd/v4_end_grace || true
""", attach="""
modprobe -a nfsv4 rpcrdma; mkdir -p /mnt;
mount.nfs IP:/ /mnt -o vers=4.2,proto=rdma,port=20049;
grep -q proto=rdma /proc/mounts; echo /mnt/fio
""", detach="rm -rf /mnt/*; umount /mnt")

IQN = "iqn.2001-04.com.example:lab"
ISER = Protocol(
    serve=DISKS + LIO_DISK.format(module="ib_isert", disk="ram1") + f"""
mkdir -p iscsi/{IQN}/tpgt_1/lun/lun_0; cd iscsi/{IQN}/tpgt_1;
ln -s $store lun/lun_0/disk; mkdir np/IP:3260; echo 1 >np/IP:3260/iser;
echo 0 >attrib/authentication; echo 1 >attrib/generate_node_acls;
echo 0 >attrib/demo_mode_write_protect; echo 1 >enable
""", attach=f"""
modprobe -a ib_iser sd_mod; mkdir -p /run/lock;
echo InitiatorName={IQN}-$(hostname) >/etc/iscsi/initiatorname.iscsi;
pidof iscsid || iscsid >/dev/null 2>&1;
iscsiadm -m node -T {IQN} -p IP -I iser -o new;
iscsiadm -m node -T {IQN} -p IP -I iser --login;
""" + SCSI_DISK, detach=f"iscsiadm -m node -T {IQN} -p IP -I iser --logout")

# With rdma_cm, the target names each initiator by the address that it called.
SRP_GUID = "0002c90300000001"
SRP = Protocol(
    serve=DISKS + f"modprobe ib_srpt srpt_service_guid=0x{SRP_GUID};"
    + LIO_DISK.format(module="ib_srpt", disk="ram2") + """
mkdir srpt; echo 5555 >srpt/discovery_auth/rdma_cm_port;
group=srpt/$(cut -d: -f5- /sys/class/infiniband/*/ports/1/gids/0)/tpgt_1;
mkdir -p $group/lun/lun_0; cd $group; ln -s $store lun/lun_0/disk;
mkdir -p acls/IP/lun_0; ln -s $PWD/lun/lun_0 acls/IP/lun_0/disk;
echo 1 >enable
""", attach=f"""
modprobe -a ib_srp sd_mod;
echo -n id_ext={SRP_GUID},ioc_guid={SRP_GUID},dest=IP:5555,queue_size=128
>$(echo /sys/class/infiniband_srp/*)/add_target;
""" + SCSI_DISK, detach="""
for port in /sys/class/srp_remote_ports/*; do echo 1 >$port/delete; done;
while [ -e $port -o -b /dev/sd? ]; do sleep 0.1; done
""")

PROTOCOLS = {"nvme": NVME, "nfs": NFS, "iser": ISER, "srp": SRP}


def nvme_cycles(target, initiator, count, options=""):
    NVME.serve(target)
    where = f"-t rdma -a {target.ipv4}"
    output = initiator.run(script(f"""
modprobe nvme_rdma; for i in $(seq {count}); do
nvme discover {where} | grep subnqn; nvme connect {where} -n lab {options};
nvme disconnect -n lab; done"""), 60 + 10 * count)
    assert output.count("subnqn:  lab") == count, output
    assert output.count("disconnected 1 controller") == count, output


def nfs_files(server, client, small_files=200, large_bytes=20000001):
    """The server and the client each check what the other wrote."""
    with NFS.attached(server, client):
        ends = (client, "/mnt"), (server, "/export")
        for (writer, there), (reader, here) in (ends, ends[::-1]):
            sums = "cat large; cat small/*"
            written = writer.run(script(f"""
mkdir -p /tmp/files/small; cd /tmp/files;
head -c {large_bytes} /dev/urandom >large;
for i in $(seq {small_files}); do head -c $((i * 23)) /dev/urandom >small/$i;
done;
cp -r . {there}/from{writer.number}; sync; ({sums}) | md5sum; rm -r /tmp/files
"""), 240)
            assert written == reader.run(
                f"cd {here}/from{writer.number} && ({sums}) | md5sum", 240)
