/*
 * Numbers and sizes as users write them.
 *
 * Any layer uses these. They take no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef RDMA_NUMBER_H
#define RDMA_NUMBER_H

#include <stdint.h>

/* Returns 0, ERANGE if the value exceeds 64 bits, or else EINVAL. */
typedef int RdmaNumberParser(const char *text, uint64_t *value);

/* Decimal, or hexadecimal after 0x. It is never negative. */
RdmaNumberParser rdma_parse_number;
/* As QEMU reads a property: a leading 0 also makes it octal. */
RdmaNumberParser rdma_parse_qemu_number;
/* As QEMU reads a size: a number of bytes, or such as 64k or 1.5G. */
RdmaNumberParser rdma_parse_size;

/* Returns NAN for any other text, so that every comparison fails. */
double rdma_parse_real(const char *text);

#endif
