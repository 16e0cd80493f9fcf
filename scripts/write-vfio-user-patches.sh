#!/usr/bin/env bash
# SPDX-License-Identifier: GPL-2.0-or-later
# Writes two fixes for QEMU's vfio-user client, which pvrdma-server's VMs use,
# and prints the files' names. Neither needs the other, or the device's patch.
# shellcheck source=scripts/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/overlay.sh
. "$TOP/scripts/overlay.sh"

CLIENT=hw/vfio-user/pci.c

refuse_migration() {
    beside after '#include "hw/vfio-user/proxy.h"' '#include "migration/vmstate.h"' |
        beside before 'static void vfio_user_pci_class_init(ObjectClass *klass, const void *data)' \
            'static const VMStateDescription vfio_user_pci_vmstate = {\n    .name = TYPE_VFIO_USER_PCI,\n    .unmigratable = 1,\n};\n' |
        beside before '    pdc->realize = vfio_user_pci_realize;' \
            '    dc->vmsd = &vfio_user_pci_vmstate;'
}

survive_unplug() {
    sed '/^    MemoryRegion \*mr, \*sub;$/,/^    g_free(/{/g_free/!d}' |
        beside before '    g_free(vdev->msix->pba_region);' \
            '    /* QOM has finalized the region, which took it out of its BAR. */'
}

# write_fix FILTER: standard input is the patch's description.
write_fix() {
    local patch=$TOP/build/vfio-user-${1//_/-}.patch fixed
    fixed=$("$1" <"$source/$CLIENT")
    {
        cat
        echo
        diff -u --label "a/$CLIENT" --label "b/$CLIENT" "$source/$CLIENT" <(echo "$fixed") ||
            [ $? = 1 ]
    } >"$patch"
    echo "$patch"
}

source=$("$TOP/scripts/fetch-qemu.sh" source)
# QEMU 10.0 has no client.
[ -e "$source/$CLIENT" ] || exit 0
mkdir -p "$TOP/build"

write_fix refuse_migration <<'TEXT'
Subject: [PATCH] vfio-user: refuse migration

The client saves none of the device's state, not even its BARs. A
migration or a snapshot succeeds, and the guest's device is gone.
TEXT
write_fix survive_unplug <<'TEXT'
Subject: [PATCH] vfio-user: do not abort when a device with MSI-X is unplugged

An object's children are finalized before its instance_finalize runs. So
the PBA's region has left its BAR already, and removing it again fails
the assertion in memory_region_del_subregion().
TEXT
