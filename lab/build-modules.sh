#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# build-modules.sh SUITE: builds a read-only disk with all of that kernel's modules,
# and prints the cached folder that holds it as modules.squashfs.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

build_modules() {
    quietly mksquashfs "$kernel/root/lib/modules" "$1/modules.squashfs" -all-root \
        -no-xattrs -comp zstd -Xcompression-level 1
}

kernel=$("$TOP/lab/build-kernel.sh" "${1:?usage: $0 SUITE}")
lock_cache guest
cached "$CACHE/guest-modules-$(digest <<<"$kernel")" '' build_modules
