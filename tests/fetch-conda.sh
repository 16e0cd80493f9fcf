#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# fetch-conda.sh PACKAGE...: prints a cached environment with these, from conda-forge.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"

command -v micromamba >/dev/null || die "this test needs micromamba"
prefix=$CACHE/conda-$(digest <<<"$*")
lock_cache conda
if [ ! -e "$prefix/complete" ]; then
    rm -rf "$prefix"
    quietly micromamba create -y -p "$prefix" --override-channels -c conda-forge "$@"
    touch "$prefix/complete"
fi
echo "$prefix"
