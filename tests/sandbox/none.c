/*
 * What the server of an instrumented build links in place of its sandbox.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "contrib/pvrdma-server/sandbox.h"

char *sandbox_enter(Sandbox *sandbox G_GNUC_UNUSED)
{
    return NULL;
}

char *sandbox_finish(const Sandbox *sandbox G_GNUC_UNUSED)
{
    return NULL;
}
