#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Prints a cached Debian 13 root with the applications that the tests run. Those
# that Debian builds without RDMA, or not at all, are built from its sources in /opt.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

root=$("$TOP/tests/fetch-root.sh" trixie ibverbs-providers fio tgt open-iscsi \
    libfabric-dev libgloo-dev qemu-system-x86 ceph-mon ksmbd-tools g++ make pkgconf \
    automake libtool librdmacm-dev libjemalloc-dev liblzf-dev libhiredis-dev)

# in_root FOLDER SCRIPT
in_root() {
    # shellcheck disable=SC2016 # for the inner shell
    MAKEFLAGS=-j$(nproc) quietly unshare --map-root-user --mount sh -ec '
        : >"$0/dev/null"
        mount --bind /dev/null "$0/dev/null"
        unshare --root="$0" --wd="$1" sh -ec "$2"' "$root" "$@"
}

# fetch_source PACKAGE FOLDER: its makers' archive, without Debian's patches.
fetch_source() {
    apt_open sources <<<"deb-src $(debian_mirror) trixie main"
    (cd "$2" && quietly private_apt get source --download-only "$1" &&
        tar -xf ./*.orig.tar.?z --strip-components=1)
}

build_valkey() {
    fetch_source valkey "$1"
    in_root /opt/valkey.partial 'make BUILD_RDMA=yes MALLOC=libc OPTIMIZATION=-O0 \
        DEBUG= valkey-server'
}

build_fabtests() {
    fetch_source libfabric "$1"
    in_root /opt/libfabric.partial/fabtests './autogen.sh; ./configure CFLAGS=-O0
        make benchmarks/fi_rdm_pingpong benchmarks/fi_rdm_tagged_bw benchmarks/fi_rma_bw'
}

lock_cache root
cached "$root/opt/valkey" '' build_valkey >/dev/null
cached "$root/opt/libfabric" '' build_fabtests >/dev/null
cp -u "$TOP/tests/guest/payload/gloo-check.cc" "$root/opt"
in_root /opt/valkey/tests/rdma make
in_root /opt 'make gloo-check LDLIBS="-lgloo -libverbs"'
echo "$root"
