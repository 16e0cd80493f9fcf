#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Builds the lab's guest from Debian's packages, without root, and prints its
# cached folder: vmlinuz, initramfs.cpio, and driver/ (the driver's source).
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

SUITE=bookworm
PACKAGES=(busybox-static ibverbs-providers ibverbs-utils rdmacm-utils perftest
    iproute2)
MODULES=(virtio_pci virtio_console vmxnet3 vmw_pvrdma rdma_rxe rdma_ucm
    crc32_generic crc32c_generic nvme_rdma nvmet_rdma brd
    virtio_net ib_umad kvm_amd tun 9p 9pnet_virtio)
DRIVER=drivers/infiniband/hw/vmw_pvrdma

# The linux-* packages that these packages depend on directly.
kernel_dependencies() {
    private_apt cache depends "$@" | sed -n 's/^ *Depends: \(linux-.*\)/\1/p' |
        grep -v linux-compiler
}

# Debian's kernels leave vmw_pvrdma out, so build it from their own source.
build_kernel() {
    local root=$1/root image headers release common parts
    image=$(kernel_dependencies linux-image-amd64)
    release=${image#linux-image-}
    headers=$root/usr/src/linux-headers-$release
    mapfile -t parts < <(kernel_dependencies "linux-headers-$release" linux-source)

    say "Fetching Linux $release and its source"
    apt_unpack "$root" "$image" "linux-headers-$release" "${parts[@]}"
    mkdir "$1/driver"
    tar -xf "$root"/usr/src/linux-source-*.tar.xz -C "$1/driver" --wildcards \
        --transform='s|.*/||' "*/$DRIVER/?*" '*/uapi/rdma/vmw_pvrdma-abi.h'

    say "Building the unmodified vmw_pvrdma driver"
    common=$(echo "$root"/usr/src/linux-headers-*-common)
    echo "include $common/Makefile" >"$headers/Makefile"
    cp -r "$1/driver" "$root/module"
    MAKEFLAGS='' quietly make -C "$headers" -j"$(nproc)" M="$root/module" \
        CONFIG_INFINIBAND_VMWARE_PVRDMA=m modules
    strip --strip-debug "$root/module/vmw_pvrdma.ko"
    install -D -m 644 -t "$root/lib/modules/$release/extra" \
        "$root/module/vmw_pvrdma.ko"
    depmod -b "$root" "$release"
    mv "$root/boot/vmlinuz-$release" "$1/vmlinuz"
    rm -rf "${root:?}"/{usr,boot,module}
}

build_userland() {
    say "Fetching the guest's packages: ${PACKAGES[*]}"
    apt_unpack_all "$1" "${PACKAGES[@]}"
    rm -rf "$1"/usr/share/{doc,man,locale,info} "$1"/usr/lib/*/{gconv,perl*}
}

build_image() {
    local root=$1/root release
    say "Packing the guest"
    cp -a "$userland" "$root"
    mkdir -p "$root"/{dev,proc,sys,tmp,run}
    install -m 755 "$TOP/lab/guest/init" "$root/init"
    install -m 755 -t "$root/usr/bin" "$TOP"/lab/guest/lab-*
    cc -D_GNU_SOURCE -Wall -Wextra -Werror -shared -fPIC -o "$root/usr/lib/late-connect.so" \
        "$TOP/lab/guest/late-connect.c"
    cc -Wall -Wextra -Werror -o "$root/usr/bin/lab-time-register" \
        "$TOP/lab/guest/time-register.c" -libverbs
    release=$(ls "$kernel/root/lib/modules")
    modprobe -C /dev/null -d "$kernel/root" -S "$release" --show-depends -a "${MODULES[@]}" |
        awk '$1 == "insmod" { print $2 }' | sort -u |
        xargs -d '\n' install -D -m 644 -t "$root/lib/modules/$release/kernel"
    cp "$kernel/root/lib/modules/$release"/modules.{order,builtin*} \
        "$root/lib/modules/$release"
    depmod -b "$root" "$release"
    (cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$1/initramfs.cpio"
    rm -rf "$root"
    cp -a "$kernel"/{vmlinuz,driver} "$1"
}

# cached DIR FUNCTION: has FUNCTION fill DIR, unless it did so before.
cached() {
    [ ! -d "$1" ] || return 0
    rm -rf "$1.partial"
    mkdir "$1.partial"
    [ -n "${APT_DIR:-}" ] || open_suite "$SUITE"
    "$2" "$1.partial"
    mv "$1.partial" "$1"
}

PATH=$PATH:/usr/sbin:/sbin
kernel=$CACHE/guest-kernel-$SUITE
userland=$CACHE/guest-userland-$(echo "$SUITE ${PACKAGES[*]}" | digest)
image=$CACHE/guest-$(cat "$0" "$TOP"/lab/guest/* | digest)

lock_cache guest
cached "$kernel" build_kernel
cached "$userland" build_userland
cached "$image" build_image
echo "$image"
