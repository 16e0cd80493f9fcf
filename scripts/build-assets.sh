#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Gathers all that a release offers in build/assets, with checksums.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

make -C "$TOP" bundle deb guest-deb
rm -rf "$BUILD/assets"
mkdir "$BUILD/assets"
cd "$BUILD/assets"
ln ../pvrdma-*.tar.xz ../pvrdma*.deb .
sha256sum pvrdma* >SHA256SUMS
