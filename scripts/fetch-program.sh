#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# fetch-program.sh PACKAGE SUITE: unpacks a Debian program with all that it
# needs, and prints its cached root. It is not installed, so it needs no root
# and cannot stand in for one of the user's own.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

PACKAGE=$1
SUITE=${2:?usage: $0 PACKAGE SUITE}

fetch_program() {
    say "Fetching $PACKAGE from Debian's $SUITE"
    apt_unpack_all "$1" "$PACKAGE"
}

lock_cache guest
cached "$CACHE/program-$SUITE-$PACKAGE" "$SUITE" fetch_program
