/*
 * The connection manager's messages, as far as the device looks at them
 * (IBA 12.6).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_cm_message.h"

#define CLASS_OFFSET 1
#define CLASS_CM 7
#define ATTRIBUTE_OFFSET 16
#define REASON_OFFSET 34

RdmaCmMessage rdma_cm_message_of(RdmaReader payload, uint32_t length)
{
    uint8_t mad[REASON_OFFSET + 2] = { 0 };

    rdma_reader_copy(payload, mad, MIN(length, sizeof(mad)));
    return (RdmaCmMessage){
        mad[CLASS_OFFSET] == CLASS_CM ?
            mad[ATTRIBUTE_OFFSET] << 8 | mad[ATTRIBUTE_OFFSET + 1] :
            RDMA_CM_NONE,
        mad[REASON_OFFSET] << 8 | mad[REASON_OFFSET + 1],
    };
}

const char *rdma_cm_reason_text(uint16_t reason)
{
    static const char *const reasons[] = {
        [3] = "the peer has no resources for it",
        [4] = "the peer gave up waiting",
        [6] = "the peer does not know this connection",
        [8] = "nothing listens on that address and port",
        [10] = "the peer still has an older connection to this QP number",
        [12] = "the peer does not have the address that was called",
        [26] = "the peer cannot use this MTU",
        [28] = "the peer's program rejected it, or closed its identifier",
    };

    return (reason < G_N_ELEMENTS(reasons) ? reasons[reason] : NULL) ?:
               "see section 12.6.7.2 of the InfiniBand specification";
}
