#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# build-tools.sh [PACKAGE...]: builds a read-only disk with these packages, or
# the tests', and prints the cached folder that holds it as tools.squashfs.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

PACKAGES=(fio nvme-cli nfs-kernel-server open-iscsi kexec-tools socat netbase
    openmpi-bin python3-mpi4py ucx-utils libfabric-bin qperf python3-pyverbs)
[ $# = 0 ] || PACKAGES=("$@")

# The packages' own scripts do not run. This does what matters of their work.
finish_packages() {
    local python=("$1"/usr/lib/python3*)
    if [ -d "$1/usr/share/doc/rdma-core/tests" ]; then
        mv "$1/usr/share/doc/rdma-core" "$1/usr/share"
        gunzip -r "$1/usr/share/rdma-core/tests"
        python+=("$1/usr/share/rdma-core")
    fi
    [ ! -e "$1/usr/bin/orterun" ] || ln -s orterun "$1/usr/bin/mpirun"
    [ ! -d "$1/usr/lib/libpsm1" ] ||
        ln -sr "$1"/usr/lib/libpsm1/*.so.1.* "$1/usr/lib/libpsm_infinipath.so.1"
    [ ! -e "$1/usr/bin/gcc" ] || ln -s gcc "$1/usr/bin/cc"
    /usr/bin/python3 -m compileall -qq -j0 --invalidation-mode unchecked-hash \
        "${python[@]}" || true
}

# For lab-alternatives.
keep_script() {
    local script
    script=$(dpkg-deb -I "$1" postinst 2>/dev/null) || true
    [[ $script != *update-alternatives* ]] || echo "$script" >"$2/scripts/${1##*/}"
}

build_tools() {
    local root=$1/root
    say "Fetching the guest's tools: ${PACKAGES[*]}"
    mkdir -p "$root/scripts"
    FOR_EACH_DEB=keep_script apt_unpack_all "$root" "${PACKAGES[@]}"
    finish_packages "$root"
    rm -rf "$root"/usr/share/{doc,man,locale,info}
    mkdir -p "$root"/{bin,etc,lib,sbin,usr,var}
    # An emulated guest would be slow to decompress it.
    quietly mksquashfs "$root" "$1/tools.squashfs" -all-root -no-xattrs -noI -noD -noF
    rm -rf "$root"
}

lock_cache guest
cached "$CACHE/guest-tools-$(cat "$0" - <<<"${PACKAGES[*]}" | digest)" bookworm build_tools
