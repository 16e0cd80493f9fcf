/*
 * What ThreadSanitizer would report for lack of seeing all of the program.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
const char *suppressions(void) __asm__("__tsan_default_suppressions");

const char *suppressions(void)
{
    /* What GLib does to its own memory, it does under its own locks. */
    return "called_from_lib:libglib-2.0.so\n"
           /* QEMU's I/O threads fill buffers on stacks that we use later. */
           "race:handle_aiocb_rw\n"
           /* virtio-iommu's lock and ours nest both ways, under the BQL. */
           "deadlock:pvrdma_pci_dma_map\n";
}
