/*
 * DIR/NAME.args: all that a stock QEMU needs for a VM's device.
 *
 * The main thread calls it. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SERVER_QEMU_ARGS_H
#define SERVER_QEMU_ARGS_H

#include "state.h"

/*
 * The confined server may write no file, least of all QEMU's command line. So a
 * child process writes the .args files, from a name, a MAC and a slot. Call
 * this before opening anything. Returns -1, or a socket whose closing ends the
 * child.
 */
int qemu_args_start_writer(const char *folder);

/* Returns NULL, or a message that the caller frees. */
char *qemu_args_write(const Server *server, const VmConfig *config);
void qemu_args_remove(const Server *server, const VmConfig *config);

#endif
