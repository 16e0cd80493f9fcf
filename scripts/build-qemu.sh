#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Builds QEMU with the device and puts it in build/bin. The work happens in the
# cache, on a copy of QEMU's source (Debian's, or QEMU_SRC) with our folders laid
# over it, so every checkout shares the compiled objects.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

OUR_FOLDERS=(hw/rdma hw/net/pvrdma)
DEVICES=(Q35 I440FX VMXNET3_PCI PCIE_PORT VTD VGA_PCI
    VIRTIO_PCI VIRTIO_NET VIRTIO_9P VIRTIO_SERIAL VIRTIO_BLK)
CONFIGURE=(--python=/usr/bin/python3 --target-list=x86_64-softmmu
    --without-default-features --without-default-devices
    --with-devices-x86_64=pvrdma --enable-kvm --enable-tcg --enable-virtfs
    --enable-attr --disable-debug-info --disable-install-blobs --disable-docs
    --disable-fdt --disable-werror --prefix=/usr --enable-relocatable)
FIRMWARE=(seabios/bios-256k.bin seabios/bios.bin seabios/vgabios-stdvga.bin
    qemu/efi-vmxnet3.rom qemu/efi-virtio.rom qemu/kvmvapic.bin
    qemu/linuxboot_dma.bin qemu/pvh.bin)

# Keeps an unchanged file's time, so that nothing is rebuilt for it.
write_if_changed() {
    cat >"$1.new"
    if cmp -s "$1.new" "$1"; then rm "$1.new"; else mv "$1.new" "$1"; fi
}

# hook FILE ANCHOR LINE: QEMU's FILE, with LINE added before the line ANCHOR.
hook() {
    grep -qxF "$2" "$source/$1" ||
        die "$source/$1 has no line \"$2\": use QEMU 11.1's source"
    awk -v anchor="$2" -v line="$3" '$0 == anchor { print line } { print }' \
        "$source/$1" | write_if_changed "$tree/$1"
}

overlay() {
    local folder config=configs/devices/x86_64-softmmu/pvrdma.mak
    mkdir -p "$tree"
    rsync -a --delete --filter='protect /subprojects/**' \
        --exclude={.git,__pycache__,/build,/roms,/meson.build,/hw/net/meson.build} \
        --exclude=/qapi/{meson.build,qapi-schema.json,rdma.json} \
        --exclude="/$config" "${OUR_FOLDERS[@]/#/--exclude=/}" "$source/" "$tree/"
    # By content, not time: a fresh clone of the same files rebuilds nothing.
    for folder in "${OUR_FOLDERS[@]}"; do
        rsync -r --checksum --delete "$TOP/$folder/" "$tree/$folder/"
    done
    hook meson.build "subdir('trace')" \
        "trace_events_subdirs += ['hw/rdma', 'hw/net/pvrdma']"
    hook hw/net/meson.build "subdir('can')" "subdir('pvrdma')"
    hook qapi/meson.build "    'rocker'," "    'rdma',"
    hook qapi/qapi-schema.json "{ 'include': 'rocker.json' }" \
        "{ 'include': 'rdma.json' }"
    write_if_changed "$tree/qapi/rdma.json" <"$TOP/hw/net/pvrdma/qemu/rdma.json"
    printf 'CONFIG_%s=y\n' "${DEVICES[@]}" | write_if_changed "$tree/$config"
}

configure() {
    say "Configuring QEMU $(cat "$source/VERSION") (about a minute)"
    rm -rf "$objects"
    mkdir -p "$objects"
    (cd "$objects" && quietly "$tree/configure" "${CONFIGURE[@]}")
    touch "$objects/configured"
    say "Compiling QEMU (about ten CPU-minutes, once)"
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
    local file
    mkdir -p "$TOP/build/bin" "$TOP/build/share/qemu"
    # rsync replaces by renaming, which leaves a running QEMU alone.
    rsync -a "$objects/qemu-system-x86_64" "$TOP/build/bin/"
    ln -sfn "$objects" "$TOP/build/qemu-objects"
    for file in "${FIRMWARE[@]}"; do
        install -C -m 644 "$tools/usr/share/$file" "$TOP/build/share/qemu/"
    done
}

if [ -n "${QEMU_SRC:-}" ]; then
    if [ ! -f "$QEMU_SRC/VERSION" ] || [ ! -x "$QEMU_SRC/configure" ]; then
        die "QEMU_SRC=$QEMU_SRC is not a QEMU source tree"
    fi
    source=$(realpath "$QEMU_SRC")
else
    source=$("$TOP/scripts/fetch-qemu.sh" source)
    CONFIGURE+=(--disable-download)
fi
tools=$("$TOP/scripts/fetch-qemu.sh" tools)
export PYTHONPATH=$tools/usr/lib/python3/dist-packages

name=build-$(echo "$source ${CONFIGURE[*]}" | digest)
tree=$CACHE/$name/source
objects=$CACHE/$name/objects

lock_cache "$name"
overlay
[ -e "$objects/configured" ] || configure
compile
publish
