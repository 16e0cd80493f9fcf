#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# install-packages.sh GROUP...: installs the groups' missing Debian packages.
# This is the only step that needs root.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

declare -A GROUP=(
    [unit]="gcc libc6-dev pkgconf libglib2.0-dev libisal-dev zlib1g-dev
        libibverbs-dev libibumad-dev libmnl-dev"
    [qemu]="ninja-build flex bison libattr1-dev dpkg-dev debian-archive-keyring
        rsync xz-utils python3 python3-venv python3-pip python3-distlib
        python3-wheel python3-setuptools"
    [guest]="gcc-12 binutils cpio kmod libelf-dev"
    [test]="squashfs-tools python3-pytest tshark iproute2 ibverbs-providers"
    [fuzz]="clang libclang-rt-dev llvm"
    [bench]="python3-matplotlib"
    [lint]="clang-format clang-tidy flake8 mypy shellcheck git"
)

command -v dpkg-query >/dev/null ||
    die "this needs Debian 12 or later (a container will do)"

missing=()
for group in "$@"; do
    for package in ${GROUP[$group]}; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -qx installed || missing+=("$package")
    done
done
[ ${#missing[@]} -gt 0 ] || exit 0

say "Installing Debian packages: ${missing[*]}"
as_root=(env DEBIAN_FRONTEND=noninteractive)
if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null ||
        die "there is no sudo: install those packages as root, then try again"
    as_root=(sudo "${as_root[@]}")
fi
lock_cache packages
# One unreachable third-party source should not stop us.
"${as_root[@]}" apt-get -q update || say "Going on with the package lists at hand"
"${as_root[@]}" apt-get -q -o DPkg::Lock::Timeout=300 install -y \
    --no-install-recommends "${missing[@]}"
