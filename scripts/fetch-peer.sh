#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# fetch-peer.sh PACKAGE: unpacks a Debian 12 program that we test or measure
# against, with all that it needs, and prints its cached root. It is not
# installed, so it cannot stand in for one of the user's own.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

target=$CACHE/peer-${1:?usage: $0 PACKAGE}

lock_cache guest
if [ ! -d "$target" ]; then
    say "Fetching Debian 12's $1"
    rm -rf "$target.partial"
    open_suite bookworm
    apt_unpack_all "$target.partial" "$1"
    mv "$target.partial" "$target"
fi
echo "$target"
