#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# build-provider.sh [amd64|arm64]: builds the extended provider for each rdma-core
# that there are headers of, and prints the cached folder.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

ARCHITECTURE=${1:-amd64}
SOURCE=$TOP/contrib/pvrdma-provider
# The files name no C library and no symbol's version, so any guest can load them.
COMPILE=("$(tool_prefix)gcc-12" -D_GNU_SOURCE -U_FORTIFY_SOURCE -O2 -Wall -Wextra -Werror
    -Wno-missing-field-initializers -fvisibility=hidden -shared -fPIC -nostdlib -s "-I$TOP")

build() {
    local include version
    say "Building the extended provider"
    "${COMPILE[@]}" -Wl,-soname,libibverbs.so.1 -o "$1/stub.so" -xc /dev/null
    local libraries=("-Wl,--no-as-needed" "$1/stub.so" -lgcc)
    "${COMPILE[@]}" -o "$1/loader.so" "$SOURCE/loader/loader.c" "${libraries[@]}"
    for include in "$headers"/*; do
        "${COMPILE[@]}" -isystem "$include" -o "$1/rdma-core-${include##*/}.so" "$SOURCE"/*.c \
            "${libraries[@]}"
    done
    rm "$1/stub.so"
    # These have the structures of 56.
    for version in {50..55}; do
        ln -s rdma-core-56.so "$1/rdma-core-$version.so"
    done
    # libibverbs asks for its private interface's number, and warns if the file is missing.
    for version in 25 34 {57..99}; do
        ln -s loader.so "$1/libpvrdma-rdmav$version.so"
    done
    install -t "$1" "$SOURCE/run"
    install -m 644 -t "$1" "$TOP/COPYING"
}

headers=$("$TOP/scripts/fetch-rdma-core.sh")
lock_cache provider
cached "$CACHE/provider-$ARCHITECTURE-$(cat "$0" "$SOURCE"/{*.[ch],loader/*,run} \
    "$TOP"/hw/net/pvrdma/pvrdma_abi{,_extension}.h - <<<"$headers" | digest)" '' build
