#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# build-kernel.sh SUITE [amd64|arm64]: unpacks that Debian suite's kernel, builds
# vmw_pvrdma for it, and prints the cached folder: vmlinuz, root/lib/modules,
# driver/ (the driver's source), and patched.ko (with contrib/pvrdma-guest's patches).
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/../scripts/common.sh"
# shellcheck source=scripts/debian.sh
. "$TOP/scripts/debian.sh"

SUITE=${1:?usage: $0 SUITE}
ARCHITECTURE=${2:-amd64}
DRIVER=drivers/infiniband/hw/vmw_pvrdma
PATCHES=("$TOP"/contrib/pvrdma-guest/patches/*.patch)

# The linux-* packages that these packages depend on directly.
kernel_dependencies() {
    private_apt cache depends "$@" | sed -n 's/^ *Depends: \(linux-.*\)/\1/p' |
        grep -v linux-compiler
}

# add_tools ROOT RELEASE: gives ROOT what make_module needs beside the headers.
add_tools() {
    local common folder
    if [ "$ARCHITECTURE" = arm64 ]; then
        # The build's own programs must run here.
        (ARCHITECTURE=amd64 open_suite "$SUITE" &&
            apt_unpack "$1" "linux-kbuild-$(cut -d. -f1,2 <<<"$2")")
    fi
    if [ "$SUITE" = bookworm ]; then
        common=$(echo "$1"/usr/src/linux-headers-*-common)
        echo "include $common/Makefile" >"$1/usr/src/linux-headers-$2/Makefile"
        return
    fi
    # Other kernels want their own suite's compiler and C library.
    apt_unpack_all "$1" "linux-headers-$2" make bash dash coreutils sed grep \
        findutils diffutils mawk binutils
    for folder in bin lib lib64; do
        [ -e "$1/$folder" ] || ln -s "usr/$folder" "$1/$folder"
    done
    ln -s mawk "$1/usr/bin/awk"
    mkdir -p "$1"/{dev,proc,tmp}
    : >"$1/dev/null"
}

# make_module ROOT RELEASE FILE: builds ROOT/module against the headers in ROOT.
make_module() {
    local headers=/usr/src/linux-headers-$2
    local goal=(-j"$(nproc)" CONFIG_INFINIBAND_VMWARE_PVRDMA=m
        CONFIG_DEBUG_INFO_BTF_MODULES= modules)
    [ "$ARCHITECTURE" != arm64 ] || goal+=(ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
    if [ "$SUITE" = bookworm ]; then
        MAKEFLAGS='' quietly make -C "$1$headers" M="$1/module" "${goal[@]}"
    else
        # shellcheck disable=SC2016 # for the inner shell
        MAKEFLAGS='' quietly unshare --map-root-user --mount sh -ec '
            mount --bind /dev/null "$0/dev/null"
            mount --rbind /proc "$0/proc"
            unshare --root="$0" "$@"' "$1" make -C "$headers" M=/module "${goal[@]}"
    fi
    "$(tool_prefix)strip" --strip-debug "$1/module/vmw_pvrdma.ko"
    install -D -m 644 "$1/module/vmw_pvrdma.ko" "$3"
}

build_kernel() {
    local work=$1/work image release source parts modules
    image=$(kernel_dependencies "linux-image-$ARCHITECTURE" | grep ^linux-image-)
    release=${image#linux-image-}
    source=linux-source-$(cut -d. -f1,2 <<<"$release")
    mapfile -t parts < <(kernel_dependencies "$image" "linux-headers-$release" | sort -u)

    say "Fetching Linux $release and its source"
    apt_unpack "$work" "$image" "linux-headers-$release" "$source" "${parts[@]}"
    mkdir -p "$1"/{driver,root/lib}
    tar -xf "$work/usr/src/$source.tar.xz" -C "$1/driver" --wildcards \
        --transform='s|.*/||' "*/$DRIVER/?*" '*/uapi/rdma/vmw_pvrdma-abi.h'

    say "Building the vmw_pvrdma driver, unmodified and patched"
    add_tools "$work" "$release"
    cp -r "$1/driver" "$work/module"
    make_module "$work" "$release" "$work/stock.ko"
    cat "${PATCHES[@]}" | quietly patch -d "$work/module" -p5
    make_module "$work" "$release" "$1/patched.ko"
    find "$work" -type f -name 'vmlinuz*' -size +1M -exec cp {} "$1/vmlinuz" \;
    modules=$(find "$work" -name modules.order -path "*/$release/*" -printf %h)
    mv "$(dirname "$modules")" "$1/root/lib/modules"
    install -D -m 644 "$work/stock.ko" "$1/root/lib/modules/$release/extra/vmw_pvrdma.ko"
    depmod -b "$1/root" "$release"
    rm -rf "$work"
}

lock_cache guest
cached "$CACHE/guest-kernel-$SUITE-$ARCHITECTURE-$(cat "${PATCHES[@]}" | digest)" \
    "$SUITE" build_kernel
