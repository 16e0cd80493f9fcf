# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Builds from Debian 13's sources, in the root from fetch-root.sh that $ROOT names.
# shellcheck source=scripts/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

# in_root FOLDER SCRIPT
in_root() {
    # shellcheck disable=SC2016,SC2153 # for the inner shell; the caller sets ROOT
    MAKEFLAGS=-j$(nproc) quietly unshare --map-root-user --mount sh -ec '
        : >"$0/dev/null"
        mount --bind /dev/null "$0/dev/null"
        unshare --root="$0" --wd="$1" sh -ec "$2"' "$ROOT" "$@"
}

# fetch_source PACKAGE FOLDER: its makers' archive, without Debian's patches.
fetch_source() {
    apt_open sources <<<"deb-src $(debian_mirror) trixie main"
    (cd "$2" && quietly private_apt get source --download-only "$1" &&
        tar -xf ./*.orig.tar.?z --strip-components=1 --no-same-owner)
}
