#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# install.sh install|uninstall DESTDIR PREFIX. Run it through make.
# QEMU and its firmware go in a folder of ours, clear of the distribution's.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
cd "$TOP"

prefix=${3%/}
[[ $3 = /* ]] || die "PREFIX must start with /"
root=$2$prefix
home=$root/lib/pvrdma
docs=$root/share/doc/pvrdma
units=$root/lib/systemd/system
umask 022

page_path() {
    echo "$root/share/man/man${1##*.}/${1##*/}"
}

uninstall_files() {
    local page
    rm -rf "$home" "$docs"
    rm -f "$root"/bin/{qemu-pvrdma,pvrdma-{check,lab,server}} "$root/sbin/rdmacm-mux" \
        "$units"/rdmacm-mux{@,-host}.service "$units/pvrdma-server@.service"
    for page in docs/man/*; do
        rm -f "$(page_path "$page")"
    done
}

install_files() {
    local page unit copy=(rsync -rp "--chmod=a=rX,u+w" --exclude={__pycache__,'*.egg-info'})
    [ -e "$BUILD/bin/pvrdma-lab" ] || die "run make first"
    uninstall_files
    install -Ds -t "$home/bin" "$BUILD"/bin/{qemu-system-x86_64,pvrdma-server}
    install -Ds -t "$root/sbin" "$BUILD/bin/rdmacm-mux"
    install -Ds -t "$root/bin" "$BUILD/bin/pvrdma-check"
    "${copy[@]}" "$BUILD/share" lab "$home"
    add_lab_sources "$home"
    mkdir -p "$docs" "$units"
    ln -sr "$home/bin/qemu-system-x86_64" "$root/bin/qemu-pvrdma"
    ln -sr "$home/bin/pvrdma-server" "$root/bin/pvrdma-server"
    ln -sr "$home/lab/pvrdma-lab" "$root/bin/pvrdma-lab"
    for unit in contrib/*/*.service; do
        sed -e "s|=rdmacm-mux -d|=$prefix/sbin/rdmacm-mux -d|" \
            -e "s|=pvrdma-server --|=$prefix/bin/pvrdma-server --|" "$unit" >"$units/${unit##*/}"
    done
    "${copy[@]}" --exclude=man README.md CONTRIBUTING.md COPYING docs "$docs"
    for page in docs/man/*; do
        install -D -m 644 "$page" "$(page_path "$page")"
    done
}

"$1_files"
