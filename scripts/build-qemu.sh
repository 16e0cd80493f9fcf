#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Builds QEMU with the device and puts it in build/bin. The work happens in the
# cache, on a copy of QEMU's source with our folders laid over it, so every
# checkout shares the compiled objects.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/overlay.sh
. "$TOP/scripts/overlay.sh"

# Named, so that the result does not depend on what else is installed.
FEATURES=(kvm tcg vhost-{kernel,net,user,vdpa} vnc pixman png gnutls seccomp
    slirp virtfs attr cap-ng linux-aio linux-io-uring numa tpm malloc-trim zstd
    vmdk vhdx vdi vpc relocatable)
python=/usr/bin/python3
# Elsewhere, those that need another library are built if it is there.
IF_FOUND=()
if ! uses_debian; then
    FEATURES=(kvm tcg vhost-{kernel,net,user,vdpa} seccomp tpm vmdk vhdx vdi vpc relocatable)
    IF_FOUND=(-D{vnc,pixman,png,gnutls,slirp,virtfs,attr,cap_ng,numa,zstd}"=auto"
        -Dlinux_{aio,io_uring}"=auto")
    python=$(command -v python3)
fi
CONFIGURE=(--python="$python" --target-list=x86_64-softmmu --prefix=/usr
    --without-default-features "${FEATURES[@]/#/--enable-}"
    --disable-{debug-info,install-blobs,docs,fdt,werror} "${IF_FOUND[@]}")
[ "${FLAVOUR:-}" != sanitized ] ||
    CONFIGURE+=(--enable-{asan,ubsan} -Doptimization=1 --extra-cflags=-g1)

copy_source() {
    mkdir -p "$tree"
    rsync -a --delete --filter='protect /subprojects/**' \
        --exclude={.git,__pycache__,/build,/roms} \
        "${OUR_PATHS[@]/#/--exclude=/}" "$source/" "$tree/"
    overlay "$source" "$tree"
}

configure() {
    say "Configuring QEMU $(cat "$source/VERSION") (about a minute)"
    rm -rf "$objects"
    mkdir -p "$objects"
    (cd "$objects" && quietly "$tree/configure" "${CONFIGURE[@]}")
    touch "$objects/configured"
    say "Compiling QEMU (about ten CPU-minutes, once)"
}

# For --version. As an option of configure's, each version would compile all of QEMU again.
set_version() {
    local text
    text="pvrdma $(version)"
    grep -qsF "QEMU_PKGVERSION \"$text\"" "$objects/qemu-version.h" ||
        quietly "$objects/pyvenv/bin/meson" configure "$objects" -Dpkgversion="$text"
}

# A terminal gets ninja's own status line; a log gets every hundredth step.
compile() {
    if [ -t 1 ]; then
        ninja -C "$objects" qemu-system-x86_64
    else
        ninja -C "$objects" qemu-system-x86_64 |
            sed -uE -e '/^The Meson build system/,/^Running postconf/d' \
                -e '/^\[[0-9]*00\//b; /^(\[[0-9]+\/|ninja: (Entering|no work))/d'
    fi
}

publish() {
    local made=$objects flags
    if [ -n "${INSTRUMENT:-}" ] && [ "$FLAVOUR" != sanitized ]; then
        made=$BUILD/qemu
        read -ra flags <<<"$INSTRUMENT"
        say "Compiling the device again, with $INSTRUMENT"
        "$TOP/scripts/relink-qemu.py" "$objects" "$made" "${flags[@]}"
    fi
    mkdir -p "$BUILD/bin" "$BUILD/share/qemu"
    # rsync replaces by renaming, which leaves a running QEMU alone.
    rsync -a "$made/qemu-system-x86_64" "$BUILD/bin/"
    ln -sfn "$objects" "$BUILD/qemu-objects"
    rsync -rLpt "${firmware[@]}" "$BUILD/share/qemu/"
}

# find_firmware FOLDER...
find_firmware() {
    local folder file
    for folder; do
        for file in "$folder"/{*bios*.bin,*.rom,*_dma.bin,kvmvapic.bin,pvh.bin,keymaps}; do
            [ ! -e "$file" ] || firmware+=("$file")
        done
    done
    [[ ${firmware[*]} = */bios-256k.bin* ]] ||
        die "QEMU's firmware, such as bios-256k.bin, is not in $*:" \
            "pass QEMU_FIRMWARE=DIR[:DIR]"
}

source=$("$TOP/scripts/fetch-qemu.sh" source)
[ -n "${QEMU_SRC:-}" ] || CONFIGURE+=(--disable-download)
firmware=()
if uses_debian; then
    tools=$("$TOP/scripts/fetch-qemu.sh" tools)
    export PYTHONPATH=$tools/usr/lib/python3/dist-packages
    find_firmware "$tools"/usr/share/{seabios,qemu}
else
    IFS=: read -ra folders <<<"${QEMU_FIRMWARE:-$source/pc-bios}"
    find_firmware "${folders[@]}"
fi

name=build-$(echo "$source ${CONFIGURE[*]}${CC:+ $CC}" | digest)
tree=$CACHE/$name/source
objects=$CACHE/$name/objects

lock_cache "$name"
copy_source
[ -e "$objects/configured" ] || configure
set_version
compile
publish
