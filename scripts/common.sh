# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Sourced by every script: strict mode, the shared folders and messages.
set -euo pipefail
shopt -s inherit_errexit
PATH=$PATH:/usr/sbin:/sbin

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${PVRDMA_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pvrdma}
BUILD=${PVRDMA_BUILD:-$TOP/build}
export TOP CACHE BUILD
mkdir -p "$CACHE"

say() {
    echo "==> $*" >&2
}

die() {
    echo "error: $*" >&2
    exit 1
}

# Checkouts share the cache, so one script at a time works on each part of it.
lock_cache() {
    exec {lock_fd}>"$CACHE/$1.lock"
    if ! flock -n "$lock_fd"; then
        say "Waiting for another build that is using $CACHE"
        flock "$lock_fd"
    fi
}

# Runs a command and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        tail -n 40 <<<"$output" >&2
        die "$1 failed"
    }
}

# A short name for the contents of standard input.
digest() {
    sha256sum | cut -c1-12
}

is_debian() {
    grep -qsx ID=debian /etc/os-release
}

# Whether to take tools and packages from Debian, or else those at hand.
uses_debian() {
    command -v apt-get >/dev/null &&
        { [ -z "${QEMU_SRC:-}" ] || [ -n "${DEBIAN_MIRROR:-}" ] || is_debian; }
}

version() {
    sed -n 's/^#define PVRDMA_VERSION "\(.*\)"$/\1/p' "$TOP/hw/rdma/util/rdma_version.h"
}

# add_lab_sources FOLDER: what the lab needs beside lab/, to build a guest on first use.
add_lab_sources() {
    (cd "$TOP" && cp -r --parents COPYING contrib/pvrdma-{guest/patches,provider} \
        hw/net/pvrdma/pvrdma_abi{,_extension}.h scripts/{common,debian,build-provider}.sh \
        scripts/{fetch-program,fetch-rdma-core,install-packages,check-dependencies}.sh "$1" &&
        chmod -R a+rX "$1")
}
