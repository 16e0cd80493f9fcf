#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# build-small-kernel.sh OPTION...: builds Debian's Linux source with only these
# options and what they need, and prints the cached tree.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

OPTIONS=("$@")
MENUS=(TTY SERIAL_8250 BLOCK BLK_DEV NET NETDEVICES VIRTIO_MENU FUSE_FS SHMEM
    MISC_FILESYSTEMS)
# So that the lab has to find some before it has their disk.
AS_MODULES=(VIRTIO_PCI VIRTIO_BLK SQUASHFS OVERLAY_FS VMXNET3 DUMMY)

build_tree() {
    local option
    apt_unpack "$1/package" linux-source-6.1
    tar -xf "$1"/package/usr/src/linux-source-6.1.tar.xz -C "$1" --strip-components=1
    cd "$1"
    rm -r package
    # In this release ksmbd crashes on opening a file that has no oplock.
    sed -i '/^void opinfo_put(/{n;s/$/ if (!opinfo) return;/}' fs/smb/server/oplock.c
    export MAKEFLAGS=
    quietly make tinyconfig
    for option in "${OPTIONS[@]}" "${MENUS[@]}"; do
        scripts/config -e "$option"
    done
    for option in "${AS_MODULES[@]}"; do
        scripts/config -m "$option"
    done
    scripts/config -d KERNEL_XZ -e KERNEL_GZIP
    quietly make olddefconfig
    say "Building a small kernel"
    quietly make -j"$(nproc)" bzImage modules
}

"$TOP/scripts/install-packages.sh" kernel >&2
lock_cache small-kernel
cached "$CACHE/small-kernel-$(cat "$0" - <<<"$*" | digest)" bookworm build_tree
