# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-or-later
# All that we add to QEMU's source, for the build and for the patch.

OUR_FOLDERS=(hw/rdma hw/net/pvrdma)
HOOKED_FILES=(meson.build hw/net/meson.build qapi/meson.build
    qapi/qapi-schema.json hmp-commands-info.hx)
OUR_PATHS=("${OUR_FOLDERS[@]}" "${HOOKED_FILES[@]}" qapi/rdma.json)
export OUR_PATHS

# Keeps an unchanged file's time, so that nothing is rebuilt for it.
write_if_changed() {
    mkdir -p "$(dirname "$1")"
    cat >"$1.new"
    if cmp -s "$1.new" "$1"; then rm "$1.new"; else mv "$1.new" "$1"; fi
}

# hook SOURCE TREE FILE ANCHOR LINE: adds LINE before the line ANCHOR.
hook() {
    grep -qxF "$4" "$1/$3" || die "$1/$3 has no line \"$4\""
    awk -v anchor="$4" -v line="$5" '$0 == anchor { print line } { print }' \
        "$1/$3" | write_if_changed "$2/$3"
}

# overlay SOURCE TREE: writes OUR_PATHS into TREE.
overlay() {
    local folder glue=$TOP/hw/net/pvrdma/qemu
    # By content, not time: a fresh clone of the same files rebuilds nothing.
    for folder in "${OUR_FOLDERS[@]}"; do
        mkdir -p "$2/$folder"
        rsync -r --checksum --delete --exclude=rdma.{json,hx} \
            "$TOP/$folder/" "$2/$folder/"
    done
    hook "$@" meson.build "subdir('trace')" \
        "trace_events_subdirs += ['hw/rdma', 'hw/net/pvrdma']"
    hook "$@" hw/net/meson.build "subdir('can')" "subdir('pvrdma')"
    hook "$@" qapi/meson.build "    'rocker'," "    'rdma',"
    hook "$@" qapi/qapi-schema.json "{ 'include': 'rocker.json' }" \
        "{ 'include': 'rdma.json' }"
    write_if_changed "$2/qapi/rdma.json" <"$glue/rdma.json"
    cat "$1/hmp-commands-info.hx" "$glue/rdma.hx" |
        write_if_changed "$2/hmp-commands-info.hx"
}
