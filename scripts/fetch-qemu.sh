#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Prints the cached folder that holds what QEMU's build takes from Debian.
#   fetch-qemu.sh source   QEMU's source, with Debian's patches
#   fetch-qemu.sh tools    the Python packages that configure needs, and firmware
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

SERIES=11.1

open_trixie() {
    local mirror
    mirror=$(debian_mirror)
    apt_open trixie <<LIST
deb $mirror trixie main
deb $mirror trixie-backports main
deb-src $mirror trixie-backports main
LIST
}

fetch_source() {
    local version
    version=$(private_apt cache showsrc --only-source qemu |
        sed -n 's/^Version: //p' | { grep -E "^([0-9]+:)?${SERIES}[.]" || true; } |
        sort -V | tail -n 1)
    [ -n "$version" ] || die "Debian no longer offers QEMU $SERIES:" \
        "unpack that release yourself and pass QEMU_SRC=DIR"
    say "Fetching QEMU $version"
    mkdir "$1.download"
    (cd "$1.download" &&
        quietly private_apt get source --only-source --download-only "qemu=$version")
    quietly dpkg-source --no-copy -x "$1.download"/*.dsc "$1"
    rm -rf "$1.download"
}

fetch_tools() {
    say "Fetching QEMU's build tools and firmware"
    apt_unpack "$1" meson python3-pycotap python3-qemu-qmp/trixie-backports \
        seabios qemu-system-data/trixie-backports ipxe-qemu
}

case ${1:-} in
source | tools) target=$CACHE/qemu-$SERIES-$1 ;;
*) die "usage: $0 source|tools" ;;
esac

lock_cache fetch-qemu
if [ ! -d "$target" ]; then
    rm -rf "$target".partial*
    open_trixie
    "fetch_$1" "$target.partial"
    mv "$target.partial" "$target"
fi
echo "$target"
