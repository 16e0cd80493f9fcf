#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Prints a cached Debian 13 root with the applications that the tests run. Those
# that Debian builds without RDMA, or not at all, are built from its sources in /opt.
# shellcheck source=tests/root.sh
. "$(dirname "$0")/root.sh"

ROOT=$("$TOP/tests/fetch-root.sh" trixie ibverbs-providers fio tgt open-iscsi \
    libgloo-dev qemu-system-x86 ceph-mon ksmbd-tools g++ make pkgconf \
    librdmacm-dev libjemalloc-dev liblzf-dev libhiredis-dev)

build_valkey() {
    fetch_source valkey "$1"
    in_root /opt/valkey.partial 'make BUILD_RDMA=yes MALLOC=libc OPTIMIZATION=-O0 \
        DEBUG= valkey-server'
}

lock_cache root
cached "$ROOT/opt/valkey" '' build_valkey >/dev/null
cp -u "$TOP/tests/guest/payload/gloo-check.cc" "$ROOT/opt"
in_root /opt/valkey/tests/rdma make
in_root /opt 'make gloo-check LDLIBS="-lgloo -libverbs"'
echo "$ROOT"
