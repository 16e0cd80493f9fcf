/*
 * Messages about a QEMU that is set up wrongly.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm_advice.h"

#include "log.h"

void vm_advise(Vm *vm, VmAdvice advice)
{
    static const char *const texts[] = {
        [VM_UNSHARED_RAM] =
            "its RAM is not shared, so the device cannot work: give QEMU "
            "-object memory-backend-memfd,id=ram,size=SIZE,share=on "
            "-machine memory-backend=ram",
        [VM_PART_OF_A_FILE] =
            "some of its RAM is only a part of its file, and QEMU does not say "
            "which, so the device cannot use it: give the backend a file of "
            "its own size and no offset=, or use memory-backend-memfd",
        [VM_TOO_MANY_MAPPINGS] =
            "its RAM is in too many pieces: remove the virtual IOMMU, or put "
            "the device on a bus with bypass_iommu=on",
        [VM_NO_DRIVER] =
            "its guest uses a device that it has not set up here, as after a "
            "sleep: start QEMU with all of the VM's .args file, and reboot the "
            "guest or reload vmw_pvrdma in it",
        [VM_SECOND_QEMU] = "a second QEMU is refused: give each its own --vm. "
                           "The device cannot migrate",
        [VM_UNKNOWN_REQUEST] =
            "a request that the device does not need is refused",
    };

    if (!(vm->advice_given & 1U << advice)) {
        vm->advice_given |= 1U << advice;
        log_message(vm->config->name, "%s", texts[advice]);
    }
}
