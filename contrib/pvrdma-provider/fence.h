/*
 * A full fence between this processor and the device's threads.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PROVIDER_FENCE_H
#define PROVIDER_FENCE_H

void fence(void);

#endif
