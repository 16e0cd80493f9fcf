#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Prints the folder with libvfio-user's source: VFIO_USER_SRC, the copy in
# QEMU_SRC, or else the copy in Debian's source of QEMU.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

# Earlier ones have no limit on a client's mappings.
is_recent() {
    grep -qs LIBVFIO_USER_MAX_DMA_REGIONS "$1/include/libvfio-user.h"
}

if [ -n "${VFIO_USER_SRC:-}" ]; then
    source=$VFIO_USER_SRC
elif is_recent "${QEMU_SRC:-}/subprojects/libvfio-user"; then
    source=$QEMU_SRC/subprojects/libvfio-user
else
    uses_debian ||
        die "the server needs libvfio-user's source: pass VFIO_USER_SRC=DIR," \
            "such as subprojects/libvfio-user in QEMU 11.1's archive"
    "$TOP/scripts/install-packages.sh" source >&2
    source=$(QEMU_SRC='' QEMU_SERIES='' "$TOP/scripts/fetch-qemu.sh" source)
    source+=/subprojects/libvfio-user
fi
is_recent "$source" || die "$source is not libvfio-user, or is older than QEMU 11.1's"
realpath "$source"
