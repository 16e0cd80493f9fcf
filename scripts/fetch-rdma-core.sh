#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Fetches the headers that a provider needs, and prints the cached folder. It has
# an include folder for each of rdma-core's versions, named by that version.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

# The private headers are only in the source, and its build makes two more.
add_headers() {
    local work=$1/work version abi headers
    mkdir "$work"
    apt_open "source-$2" <<<"deb-src $(debian_mirror) $2 main"
    (cd "$work" && quietly private_apt get source --tar-only rdma-core)
    tar -xf "$work"/rdma-core_*.orig.tar.*z -C "$work" --strip-components=1
    version=$(sed -n 's/^set(PACKAGE_VERSION "\([0-9]*\).*/\1/p' "$work/CMakeLists.txt")
    abi=$(sed -n 's/^set(IBVERBS_PABI_VERSION "\(.*\)")/\1/p' "$work/CMakeLists.txt")
    headers=$1/$version
    mkdir -p "$headers"/{infiniband,kernel-abi,util}
    cp "$work"/libibverbs/*.h "$headers/infiniband"
    cp "$work"/util/*.h "$headers/util"
    cp -r "$work"/{ccan,kernel-headers/rdma} "$headers"
    cp "$work/kernel-headers/rdma/ib_user_ioctl_verbs.h" "$headers/infiniband"
    /usr/bin/python3 "$work/buildlib/make_abi_structs.py" "$headers/rdma/ib_user_verbs.h" \
        "$headers/kernel-abi/ib_user_verbs.h"
    printf '#define %s\n' "IBVERBS_PABI_VERSION $abi" HAVE_{TYPEOF,STATEMENT_EXPR}' 1' \
        HAVE_BUILTIN_{TYPES_COMPATIBLE_P,CONSTANT_P}' 1' >"$headers/config.h"
    rm -rf "$work"
}

# From 39 to 56 only public structures changed. So Debian 12's own public headers
# and Debian 13's private ones describe Debian 12's library.
add_debian_12() {
    open_suite bookworm
    apt_unpack "$1/work" libibverbs-dev
    cp -r "$1/56" "$1/44"
    cp "$1"/work/usr/include/infiniband/*.h "$1/44/infiniband"
    rm -rf "$1/work"
}

fetch() {
    say "Fetching rdma-core's headers"
    add_headers "$1" trixie
    add_debian_12 "$1"
    # Debian's testing has the current release, as conda-forge does.
    add_headers "$1" testing
}

lock_cache rdma-core
cached "$CACHE/rdma-core-$(digest <"$0")" '' fetch
