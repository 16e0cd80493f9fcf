#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Writes the device as a patch to QEMU's source, and prints the file's name.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/overlay.sh
. "$TOP/scripts/overlay.sh"

source=$("$TOP/scripts/fetch-qemu.sh" source)
patch=$TOP/build/pvrdma-qemu-$(cut -d. -f1,2 "$source/VERSION").patch
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

mkdir -p "$work/a" "$TOP/build"
(cd "$source" && cp --parents "${HOOKED_FILES[@]}" "$work/a")
overlay "$source" "$work/b"
# Without the times, the same source gives the same patch.
cd "$work"
{ LC_ALL=C diff -ruN a b || [ $? = 1 ]; } |
    sed -E 's/^((---|\+\+\+) [ab]\/[^\t]*)\t.*/\1/' >"$patch"
echo "$patch"
