#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# install-packages.sh GROUP...: installs the groups' missing Debian packages.
# This is the only step that needs root. With --check first, it only fails if any
# is missing; with --list, it prints the names. Without apt it only checks.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

declare -A GROUP=(
    [unit]="gcc libc6-dev pkgconf libglib2.0-dev libisal-dev zlib1g-dev
        libibverbs-dev libibumad-dev libmnl-dev libsystemd-dev libjson-c-dev
        libseccomp-dev"
    [source]="dpkg-dev xz-utils"
    [qemu]="ninja-build flex bison libattr1-dev dpkg-dev
        rsync xz-utils python3 python3-venv python3-pip python3-distlib
        python3-wheel python3-setuptools libseccomp-dev libpixman-1-dev
        libpng-dev libgnutls28-dev libslirp-dev libcap-ng-dev libaio-dev
        liburing-dev libnuma-dev libzstd-dev"
    [guest]="gcc gcc-12 libc6-dev make binutils cpio kmod libelf-dev squashfs-tools
        xz-utils python3 patch"
    [test]="librdmacm-dev busybox-static python3-yaml python3-pytest python3-pytest-xdist tshark iproute2 ibverbs-providers man-db patch git
        libvirt-daemon libvirt-daemon-driver-qemu libvirt-clients apt-utils gh gpg gpg-agent
        python3-pip python3-setuptools python3-wheel"
    [arm64]="gcc-12-aarch64-linux-gnu libc6-dev-arm64-cross"
    [kernel]="bc flex bison libelf-dev"
    [disk]="mmdebstrap e2fsprogs uidmap"
    [bundle]="busybox-static ibverbs-providers rsync xz-utils"
    [fuzz]="clang libclang-rt-dev llvm"
    [coverage]="gcovr"
    [bench]="python3-matplotlib"
    [lint]="clang-format clang-tidy flake8 mypy python3-pytest shellcheck git"
)

mode=
[[ $1 != --* ]] || { mode=$1 && shift; }
if ! uses_debian; then
    for group in "$@"; do
        [[ $group = unit || $group = qemu ]] ||
            die "this step needs Debian 12 or later (a container will do)"
        "$TOP/scripts/check-dependencies.sh" "$group"
    done
    exit 0
fi

missing=()
for group in "$@"; do
    for package in ${GROUP[$group]}; do
        [ "$mode" != --list ] || echo "$package"
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -qx installed || missing+=("$package")
    done
done
[[ ${#missing[@]} -gt 0 && $mode != --list ]] || exit 0
[ -z "$mode" ] || die "install these first: sudo apt-get install ${missing[*]}"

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
