#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Packs the programs, the lab and its guest with all that they need, and prints
# the archive's name. XZ_OPT sets the compression.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"

name=pvrdma-$(version)-x86_64
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
root=$work/$name
umask 022
# Drivers of hardware that no node has.
LEFT_OUT=(sound net/{bluetooth,mac80211,wireless} drivers/{bluetooth,comedi,gpu,hid,hwmon,iio}
    drivers/{input,isdn,media,mmc,mtd,platform,staging,usb,video,watchdog}
    drivers/net/{can,ethernet,usb,wireless} drivers/infiniband/hw drivers/scsi/*/)

# add_program PROGRAM FOLDER [ARGUMENTS]: with its libraries, and in FOLDER a script
# that starts it with our own loader. That sets no variable, so children are left alone.
add_program() {
    local program=${1##*/}
    install -Ds -t "$root/libexec" "$1"
    add_libraries "$1"
    mkdir -p "$root/$2"
    sed -e "s|@PROGRAM@|$program|" -e "s|@ARGUMENTS@|${3:-}|" \
        "$TOP/scripts/bundle/start.in" >"$root/$2/$program"
    chmod +x "$root/$2/$program"
}

add_libraries() {
    local library
    printf '%s\n' "$@" >>"$work/taken"
    ldd "$@" | grep -o '\s/\S*' | sort -u | while read -r library; do
        echo "$library" >>"$work/taken"
        [ -e "$root/lib/${library##*/}" ] || install -D -t "$root/lib" "$library"
    done
}

add_python() {
    local python library
    python=$(realpath /usr/bin/python3)
    library=/usr/lib/${python##*/}
    # shellcheck disable=SC2016 # for the script
    add_program "$python" bin '-I -S -B "$top/lab/pvrdma-lab.py"'
    mv "$root/bin/${python##*/}" "$root/bin/pvrdma-lab"
    rsync -rLp --exclude={__pycache__,config-*,test,lib2to3,distutils,ensurepip,idlelib} \
        --exclude={pydoc_data,tkinter,sitecustomize.py,'_*test*',_dbm*,_sqlite*,_ssl*} \
        --exclude={_hashlib*,nis.*,readline*,_curses*} "$library" "$root/lib"
    add_libraries "$root/lib/${python##*/}"/lib-dynload/*.so
    echo "$library/os.py" >>"$work/taken"
    rsync -rp --exclude={__pycache__,'*.egg-info'} "$TOP/lab" "$root"
    { echo 'import os, sys; sys.path.insert(0, os.path.dirname(__file__))'
        cat "$TOP/lab/pvrdma-lab"; } >"$root/lab/pvrdma-lab.py"
    rm "$root/lab/pvrdma-lab"
    # It may be unpacked where nothing can be written.
    "$python" -m compileall -qq -j0 --invalidation-mode unchecked-hash "$root"/{lab,lib}
}

# It is from a newer Debian, and needs that one's C library.
add_file_server() {
    local from libraries=usr/lib/x86_64-linux-gnu home=$root/tools/virtiofsd
    from=$("$TOP/scripts/fetch-program.sh" virtiofsd trixie)
    install -D -t "$home/usr/libexec" "$from/usr/libexec/virtiofsd"
    "$from/$libraries/ld-linux-x86-64.so.2" --library-path "$from/$libraries" --list \
        "$from/usr/libexec/virtiofsd" | grep -o "$from/$libraries/\S*" |
        xargs -d '\n' install -D -t "$home/$libraries"
    add_licences_of "$from" virtiofsd
}

add_guest() {
    local image kernel modules
    image=$("$TOP/lab/build-image.sh")
    kernel=$("$TOP/lab/build-kernel.sh" bookworm)
    install -D -m 644 -t "$root/guest" "$image"/{vmlinuz,initramfs.cpio}
    cp -a "$image/provider" "$root/guest"
    cp -al "$kernel/root/lib" "$work" 2>/dev/null || cp -a "$kernel/root/lib" "$work"
    modules=$(echo "$work"/lib/modules/*)
    # shellcheck disable=SC2068 # to expand the last pattern here
    (cd "$modules/kernel" && rm -rf ${LEFT_OUT[@]})
    depmod -b "$work" "${modules##*/}" 2>/dev/null
    quietly mksquashfs "$work/lib/modules" "$root/guest/modules.squashfs" -all-root \
        -no-xattrs -comp zstd -Xcompression-level 6
    cp -r "$image/licences" "$root/licences/guest"
    cp -r "$kernel/driver" "$root/licences/guest/vmw_pvrdma-source"
    echo "linux ${modules##*/}" >>"$root/licences/guest/sources"
}

# add_licences_of ROOT FOLDER: for a root of unpacked packages.
add_licences_of() {
    mkdir -p "$root/licences/$2"
    (cd "$1/usr/share/doc" && cp -L --parents ./*/copyright "$root/licences/$2")
}

add_licences() {
    local file package tools source=$BUILD/qemu-objects/../source
    tools=$("$TOP/scripts/fetch-qemu.sh" tools)
    add_licences_of "$tools" firmware
    install -D -m 644 -t "$root/licences/qemu" "$source"/{LICENSE,COPYING*,VERSION}
    install -D -m 644 "$("$TOP/scripts/fetch-vfio-user.sh")/LICENSE" \
        "$root/licences/libvfio-user/LICENSE"
    cp -rL /usr/share/common-licenses "$root/licences/common-licenses"
    # dpkg knows a file under only one of /lib and /usr/lib.
    sort -u "$work/taken" | while read -r file; do
        file=$(realpath "$file")
        printf '%s\n' "$file" "${file#/usr}"
    done | { xargs -d '\n' dpkg-query -S 2>/dev/null || true; } |
        sed '/^diversion/d; s/: .*//' | sort -u | while read -r package; do
        install -D -m 644 "/usr/share/doc/${package%:*}/copyright" \
            "$root/licences/host/${package%:*}/copyright"
        dpkg-query -W -f '${source:Package} ${source:Version}\n' "$package"
    done | sort -u >"$work/sources"
    mv "$work/sources" "$root/licences/host"
    git -C "$TOP" archive -o "$root/licences/pvrdma-source.tar" HEAD
    cp "$TOP/scripts/bundle/SOURCES" "$TOP"/{COPYING,README.md} "$root"
}

say "Gathering the bundle"
# shellcheck disable=SC2016 # for the script
add_program "$BUILD/bin/qemu-system-x86_64" bin '-L "$top/share/qemu"'
cp "$root/bin/qemu-system-x86_64" "$root/bin/qemu-pvrdma"
add_program "$BUILD/bin/pvrdma-server" bin
add_program "$BUILD/bin/rdmacm-mux" bin
add_program "$BUILD/bin/pvrdma-check" bin
add_program "$(command -v mksquashfs)" tools
# The C library loads the first by name, and libibverbs the others.
for library in /lib/x86_64-linux-gnu/libgcc_s.so.1 /usr/lib/x86_64-linux-gnu/libibverbs/*; do
    install -t "$root/lib" "$library"
    add_libraries "$library"
done
add_python
add_file_server
add_guest
add_licences
cp -r "$BUILD/share" "$TOP/docs" "$root"
add_lab_sources "$root"

say "Compressing it"
rm -f "$BUILD"/pvrdma-*.tar.xz
XZ_OPT=${XZ_OPT:--3 -T0} tar -C "$work" --owner=0 --group=0 -cJf "$BUILD/$name.tar.xz" "$name"
echo "$BUILD/$name.tar.xz"
