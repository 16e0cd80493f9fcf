#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Installs Debian 12 with pvrdma-guest, chooses the patches, upgrades its kernel to the
# backported one, and prints the cached folder: disk.img, and for "old" and "new" a
# folder to boot from.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

# For mmdebstrap, which gives it the root.
customise() {
    local root=$1 boot each
    local install=(chroot "$root" apt-get -qy --no-install-recommends install)
    cp "$PACKAGE" "$root/package.deb"
    "${install[@]}" /package.deb
    echo PATCH_DRIVER=yes >"$root/etc/default/pvrdma-guest"
    echo "deb $MIRROR bookworm-backports main" >>"$root/etc/apt/sources.list"
    chroot "$root" apt-get -q update
    # The harder order: the kernel comes before its source.
    "${install[@]}" -t bookworm-backports linux-image-amd64 linux-headers-amd64
    "${install[@]}" -t bookworm-backports linux-source
    ln -s . "$root/.lab"
    cp "$AGENT" "$root/usr/bin"
    # shellcheck disable=SC2016 # for the guest
    printf '%s\n' '#!/bin/sh' 'until [ -e /dev/vport*p1 ]; do sleep 1; done' \
        'for port in /dev/vport*p[1-9]; do lab-agent $port & done' >"$root/etc/rc.local"
    chmod +x "$root/etc/rc.local"
    mapfile -t boot < <(printf '%s\n' "$root"/boot/vmlinuz-* | sort -V)
    for each in old:"${boot[0]}" new:"${boot[-1]}"; do
        install -D -m 644 "${each#*:}" "$root/lab/${each%%:*}/vmlinuz"
        install -m 644 "$root/boot/initrd.img-${each##*vmlinuz-}" \
            "$root/lab/${each%%:*}/initramfs.cpio"
    done
    rm -f "$root"/usr/src/*.tar.xz "$root"/var/cache/apt/archives/*.deb
}

build_disk() {
    local image
    image=$("$TOP/lab/build-image.sh")
    (cd "$1" && cpio --quiet -id commands/lab-agent <"$image/initramfs.cpio")
    AGENT=$1/commands/lab-agent MIRROR=$(debian_mirror)
    PACKAGE=$("$TOP/scripts/build-guest-deb.sh")
    export AGENT MIRROR PACKAGE
    say "Installing Debian, and upgrading its kernel"
    quietly mmdebstrap --variant=apt --dpkgopt=force-unsafe-io \
        --include=linux-image-amd64,systemd-sysv,udev,busybox-static,iproute2,zstd \
        --include=ibverbs-providers,ibverbs-utils,rdmacm-utils,rdma-core \
        --customize-hook="bash -ec '$(declare -f customise | sed "s/'/'\\\\''/g")
            customise \"\$1\"' - \"\$1\"" bookworm "$1/root.tar" "deb $MIRROR bookworm main"
    mkdir "$1/root"
    tar -xf "$1/root.tar" -C "$1/root" --exclude='./dev/*'
    mv "$1"/root/lab/* "$1"
    quietly mke2fs -t ext4 -d "$1/root" "$1/disk.img" 4G
    rm -rf "$1"/root{,.tar}
}

"$TOP/scripts/install-packages.sh" disk >&2
lock_cache disk
cached "$CACHE/disk-$(find "$0" "$TOP"/contrib/pvrdma-{guest,provider} -type f | sort |
    xargs -d '\n' cat | digest)" '' build_disk
