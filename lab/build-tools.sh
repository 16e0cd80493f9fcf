#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Builds a read-only disk with the programs that are too large for the guest's
# initramfs, and prints the cached folder that holds it as tools.squashfs.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

PACKAGES=(fio nvme-cli nfs-kernel-server open-iscsi kexec-tools socat netbase
    openmpi-bin python3-mpi4py ucx-utils libfabric-bin qperf python3-pyverbs)

build_tools() {
    local root=$1/root
    say "Fetching the guest's tools: ${PACKAGES[*]}"
    apt_unpack_all "$root" "${PACKAGES[@]}"
    mv "$root/usr/share/doc/rdma-core" "$root/usr/share"
    gunzip -r "$root/usr/share/rdma-core/tests"
    rm -rf "$root"/usr/share/{doc,man,locale,info}
    # What the packages' own scripts would have done.
    ln -s orterun "$root/usr/bin/mpirun"
    ln -sr "$root"/usr/lib/libpsm1/*.so.1.* "$root/usr/lib/libpsm_infinipath.so.1"
    /usr/bin/python3 -m compileall -qq -j0 --invalidation-mode unchecked-hash \
        "$root"/usr/lib/python3* "$root/usr/share/rdma-core" || true
    # An emulated guest would be slow to decompress it.
    quietly mksquashfs "$root" "$1/tools.squashfs" -all-root -no-xattrs -noI -noD -noF
    rm -rf "$root"
}

lock_cache guest
cached "$CACHE/guest-tools-$(digest <"$0")" bookworm build_tools
