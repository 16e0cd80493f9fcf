#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# fetch-peer.sh PACKAGE: unpacks a Debian 12 program that we test or measure
# against, with all that it needs, and prints its cached root. It is not
# installed, so it cannot stand in for one of the user's own.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

PACKAGE=${1:?usage: $0 PACKAGE}

fetch_peer() {
    say "Fetching Debian 12's $PACKAGE"
    apt_unpack_all "$1" "$PACKAGE"
}

lock_cache guest
cached "$CACHE/peer-$PACKAGE" bookworm fetch_peer
