# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-or-later
# All that we add to QEMU's source, for the build and for the patch.

OUR_FOLDERS=(hw/rdma hw/net/pvrdma)
HOOKED_FILES=(meson.build hw/net/meson.build qapi/meson.build
    qapi/qapi-schema.json hmp-commands-info.hx system/physmem.c
    net/{filter,queue,stream,socket,dgram}.c hw/net/vmxnet3.c)
OUR_PATHS=("${OUR_FOLDERS[@]}" "${HOOKED_FILES[@]}" qapi/rdma.json)
export OUR_PATHS

# Keeps an unchanged file's time, so that nothing is rebuilt for it.
write_if_changed() {
    mkdir -p "$(dirname "$1")"
    cat >"$1.new"
    if cmp -s "$1.new" "$1"; then rm "$1.new"; else mv "$1.new" "$1"; fi
}

# beside before|after|instead ANCHOR [LINE]: copies its input, with LINE there.
beside() {
    awk -v where="$1" -v anchor="$2" -v line="${3:-}" '
        $0 == anchor && where != "after" && line { print line }
        $0 != anchor || where != "instead" { print }
        $0 == anchor && where == "after" { print line }
        $0 == anchor { found++ }
        END { exit found != 1 }' || die "QEMU has not one line \"$2\""
}

# hook SOURCE TREE FILE ANCHOR LINE: adds LINE before the line ANCHOR.
hook() {
    beside before "$4" "$5" <"$1/$3" | write_if_changed "$2/$3"
}

# extended SOURCE FILE: prints it with its part of pvrdma_pci_hooks.h.
extended() {
    beside after '#include "qemu/osdep.h"' \
        '#include "hw/net/pvrdma/qemu/pvrdma_pci_hooks.h"' <"$1/$2"
    tail -n +2 "$TOP/hw/net/pvrdma/qemu/hooks/${2##*/}.inc"
}

# Activation gave the vmxnet3 its first MAC back, and migration lost any other.
keep_guest_mac() {
    beside instead '    vmxnet3_reset_mac(s);' |
        beside after '    VMW_CBPRN("Starting QDEV reset...");' \
            '    vmxnet3_reset_mac(s);' |
        beside after '        &vmxstate_vmxnet3_mcast_list,' \
            '        &vmstate_vmxnet3_mac,'
}

# hook_code SOURCE TREE
hook_code() {
    local file changed='notifier_list_notify(&vmxnet3_change_notifiers, s);'
    for file in system/physmem.c net/{queue,dgram}.c; do
        extended "$1" "$file" | write_if_changed "$2/$file"
    done
    for file in stream socket; do
        extended "$1" "net/$file.c" |
            beside instead "    .receive = net_${file}_receive," \
                "    .receive = net_${file}_receive_whole," |
            write_if_changed "$2/net/$file.c"
    done
    extended "$1" net/filter.c |
        beside after '    nf->netdev = ncs[0];' \
            '    notifier_list_notify(&netfilter_add_notifiers, nf);' |
        write_if_changed "$2/net/filter.c"
    extended "$1" hw/net/vmxnet3.c | keep_guest_mac |
        beside instead '    .post_load = vmxnet3_post_load,' \
            '    .post_load = vmxnet3_post_load_with_link,' |
        beside after '    s->lro_supported = VMXNET_FLAG_IS_SET(guest_features, UPT1_F_LRO);' \
            '    notifier_list_notify(&vmxnet3_offload_notifiers, &(Vmxnet3Offloads){ s, rxcso_supported });' |
        beside after '    s->device_active = true;' "    $changed" |
        beside after '        s->device_active = false;' "        $changed" |
        beside after '    s->conf.macaddr.a[5] = VMXNET3_GET_BYTE(h, 1);' \
            "    $changed" |
        beside after '    memcpy(&s->conf.macaddr.a, &s->perm_mac.a, sizeof(s->perm_mac.a));' \
            "    $changed" |
        beside before '    vmxnet3_set_events(s, VMXNET3_ECR_LINK);' \
            "    $changed" |
        beside before '    qemu_del_nic(s->nic);' \
            '    notifier_list_notify(&vmxnet3_unplug_notifiers, s);' |
        write_if_changed "$2/hw/net/vmxnet3.c"
}

# overlay SOURCE TREE: writes OUR_PATHS into TREE.
overlay() {
    local folder glue=$TOP/hw/net/pvrdma/qemu
    # By content, not time: a fresh clone of the same files rebuilds nothing.
    for folder in "${OUR_FOLDERS[@]}"; do
        mkdir -p "$2/$folder"
        rsync -r --checksum --delete --exclude={rdma.json,rdma.hx,hooks} \
            "$TOP/$folder/" "$2/$folder/"
    done
    hook "$@" meson.build "subdir('trace')" \
        "trace_events_subdirs += ['hw/rdma', 'hw/net/pvrdma']"
    hook "$@" hw/net/meson.build "subdir('can')" "subdir('pvrdma')"
    hook "$@" qapi/meson.build "    'rocker'," "    'rdma',"
    hook "$@" qapi/qapi-schema.json "{ 'include': 'rocker.json' }" \
        "{ 'include': 'rdma.json' }"
    hook_code "$@"
    write_if_changed "$2/qapi/rdma.json" <"$glue/rdma.json"
    cat "$1/hmp-commands-info.hx" "$glue/rdma.hx" |
        write_if_changed "$2/hmp-commands-info.hx"
}
