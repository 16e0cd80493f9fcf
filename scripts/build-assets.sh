#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Gathers all that a release offers in build/assets, with checksums.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

make -C "$TOP" bundle deb guest-deb
rm -rf "$BUILD/assets"
mkdir "$BUILD/assets"
cd "$BUILD/assets"
# GitHub renames a file that has a tilde.
for file in ../pvrdma-*.tar.xz ../pvrdma*.deb; do
    name=${file##*/}
    ln "$file" "${name//\~/.}"
done
sha256sum pvrdma* >SHA256SUMS
