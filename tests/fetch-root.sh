#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# fetch-root.sh SUITE PACKAGE...: prints a cached root, as of an unpacked container image.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

SUITE=$1
PACKAGES=("${@:2}")

build_root() {
    local IFS=,
    mmdebstrap --quiet --variant=essential --include="${PACKAGES[*]}" "$SUITE" - \
        "deb $(debian_mirror) $SUITE main" | tar -x -C "$1" --exclude='./dev/*'
}

"$TOP/scripts/install-packages.sh" disk >&2
lock_cache root
cached "$CACHE/root-$(digest <<<"$*")" '' build_root
