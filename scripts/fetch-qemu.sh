#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Prints the folder that holds a part of QEMU's build, fetching it if need be.
#   fetch-qemu.sh source   QEMU_SRC, or else Debian's source of QEMU_SERIES
#   fetch-qemu.sh tools    the Python packages that configure needs, and firmware
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

SUPPORTED=(11.1 10.0)
series=${QEMU_SERIES:-${SUPPORTED[0]}}

check_series() {
    [[ " ${SUPPORTED[*]} " = *" $1 "* ]] ||
        die "QEMU $1 is not supported: use ${SUPPORTED[0]} or ${SUPPORTED[1]}"
}

open_trixie() {
    local mirror
    mirror=$(debian_mirror)
    apt_open qemu <<LIST
deb $mirror trixie main
deb $mirror trixie-backports main
deb-src $mirror trixie main
deb-src $mirror trixie-backports main
LIST
}

fetch_source() {
    local version
    version=$(private_apt cache showsrc --only-source qemu |
        sed -n 's/^Version: //p' | { grep -E "^([0-9]+:)?${series}[.]" || true; } |
        sort -V | tail -n 1)
    [ -n "$version" ] || die "Debian no longer offers QEMU $series:" \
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

case ${1:-}:${QEMU_SRC:-} in
source:)
    uses_debian || die "there is no apt to fetch QEMU with: unpack its release" \
        "${SUPPORTED[0]}, and pass QEMU_SRC=DIR"
    check_series "$series"
    target=$CACHE/qemu-$series-source
    ;;
source:*)
    if [ ! -f "$QEMU_SRC/VERSION" ] || [ ! -x "$QEMU_SRC/configure" ]; then
        die "QEMU_SRC=$QEMU_SRC is not a QEMU source tree"
    fi
    check_series "$(cut -d. -f1,2 "$QEMU_SRC/VERSION")"
    exec realpath "$QEMU_SRC"
    ;;
tools:*) target=$CACHE/qemu-${SUPPORTED[0]}-tools ;;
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
