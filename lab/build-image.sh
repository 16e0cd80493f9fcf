#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# build-image.sh [SUITE [amd64|arm64]]: builds the lab's guest from Debian's
# packages, without root, and prints its cached folder: vmlinuz, initramfs.cpio,
# licences/, provider/ and driver/ (the driver's source). The kernel is that suite's.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

PACKAGES=(busybox-static ibverbs-providers ibverbs-utils rdmacm-utils perftest
    iproute2 bash passwd base-passwd)
# Kernels differ in which of these exist, or are built in.
MODULES=(virtio_pci virtio_console virtio_blk virtio_net squashfs overlay
    vmxnet3 vmw_pvrdma rdma_rxe rdma_ucm ib_umad crc32_generic crc32c_generic
    brd nvme_rdma nvmet_rdma nfsd nfsv4 rpcrdma rds_rdma smc
    ib_iser ib_isert ib_srp ib_srpt target_core_iblock sd_mod
    kvm_amd tun 9p 9pnet_virtio virtiofs virtio_iommu veth bridge
    8021q macvlan bonding)
ARCHITECTURE=${2:-amd64}
COMPILE=("$(tool_prefix)gcc-12" -D_GNU_SOURCE -O2 -Wall -Wextra -Werror)

note_source() {
    # shellcheck disable=SC2016 # dpkg expands the fields
    dpkg-deb -W --showformat '${source:Package} ${source:Version}\n' "$1" >>"$2/licences/sources"
}

build_userland() {
    say "Fetching the guest's packages: ${PACKAGES[*]}"
    mkdir -p "$1/licences"
    FOR_EACH_DEB=note_source apt_unpack_all "$1" "${PACKAGES[@]}"
    (cd "$1/usr/share/doc" && cp -L --parents ./*/copyright "$1/licences")
    rm -rf "$1"/usr/share/{doc,man,locale,info} "$1"/usr/lib/*/{gconv,perl*}
}

add_modules() {
    local release modules
    release=$(ls "$kernel/root/lib/modules")
    modules=$1/lib/modules/$release
    { modprobe -C /dev/null -d "$kernel/root" -S "$release" --show-depends \
        -qa "${MODULES[@]}" || true; } |
        awk '$1 == "insmod" { print $2 }' | sort -u |
        xargs -d '\n' install -D -m 644 -t "$modules/kernel"
    find "$modules" -name '*.xz' -exec xz -d {} +
    cp "$kernel/root/lib/modules/$release"/modules.{order,builtin*} "$modules"
    depmod -b "$1" "$release"
    install -D -m 644 "$kernel/patched.ko" "$1/extended/$release.ko"
}

add_users() {
    sed 's|^root:.*|root:x:0:0::/tmp:/bin/sh|' "$1/usr/share/base-passwd/passwd.master" \
        >"$1/etc/passwd"
    cp "$1/usr/share/base-passwd/group.master" "$1/etc/group"
    echo 'root:*:1::::::' >"$1/etc/shadow"
}

build_image() {
    local root=$1/root
    say "Packing the guest"
    cp -a "$userland" "$root"
    mv "$root/licences" "$1"
    mkdir -p "$root"/{dev,proc,sys,tmp,run,home,root,commands,var/{tmp,log,mail}}
    chmod 1777 "$root"/{tmp,var/tmp}
    add_users "$root"
    install -m 755 "$TOP/lab/guest/init" "$root/init"
    install -m 755 -t "$root/commands" "$TOP"/lab/guest/lab-*
    ln -s lab-agent "$root/commands/ssh"
    ln -s lab-agent "$root/commands/rsh"
    ln -sr "$root"/commands/lab-{await-listener,network} "$root/usr/bin"
    "${COMPILE[@]}" -shared -fPIC -o "$root/usr/lib/late-connect.so" \
        "$TOP/lab/guest/late-connect.c"
    "${COMPILE[@]}" -static -o "$root/commands/lab-agent" "$TOP"/lab/guest/agent/*.c
    add_modules "$root"
    cp -a "$provider" "$root/extended/provider"
    cp -a "$provider" "$1/provider"
    (cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$1/initramfs.cpio"
    rm -rf "$root"
    cp -a "$kernel"/{vmlinuz,driver} "$1"
}

"$TOP/scripts/install-packages.sh" --check guest
[ "$ARCHITECTURE" != arm64 ] || "$TOP/scripts/install-packages.sh" arm64 >&2
kernel=$("$TOP/lab/build-kernel.sh" "${1:-bookworm}" "$ARCHITECTURE")
provider=$("$TOP/scripts/build-provider.sh" "$ARCHITECTURE")
lock_cache guest
userland=$(cached "$CACHE/guest-userland-$(echo "$ARCHITECTURE ${PACKAGES[*]} licences" | digest)" \
    bookworm build_userland)
cached "$CACHE/guest-$(cat "$0" "$TOP"/lab/guest/{init,l*,agent/*} - \
    <<<"$kernel $provider" | digest)" '' build_image
