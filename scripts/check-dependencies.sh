#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# check-dependencies.sh unit|qemu: names what a build lacks, on any distribution.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

if [ "$1" = unit ]; then
    programs=("${CC:-cc}" pkg-config)
    libraries=(glib-2.0 zlib libibverbs libmlx5 libibumad libmnl libsystemd json-c libseccomp)
else
    programs=(python3 ninja rsync)
    libraries=()
fi

missing=()
for program in "${programs[@]}"; do
    command -v "${program%% *}" >/dev/null || missing+=("the program $program")
done
for library in "${libraries[@]}"; do
    pkg-config --exists "$library" 2>/dev/null ||
        missing+=("the library $library, with its headers")
done
[ ${#missing[@]} = 0 ] || die "install these first:$(printf '\n    %s' "${missing[@]}")"
