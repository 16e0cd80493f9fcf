#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Builds the first release from the project's history, for tests and the
# benchmark to compare with. Prints its cached folder.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

RELEASE=7de4d5f

build_release() {
    say "Building release $RELEASE"
    git -C "$TOP" archive "$RELEASE" | tar -x -C "$1"
    quietly env -u PVRDMA_BUILD -u FLAVOUR -u INSTRUMENT "$1/scripts/build-qemu.sh"
}

lock_cache release
cached "$CACHE/release-$RELEASE" '' build_release
