/*
 * The names of statuses, opcodes, states and access flags, for messages.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "rdma_info.h"

const char *rdma_status_text(RdmaStatus status)
{
    static const char *const statuses[] = {
        [RDMA_STATUS_LOCAL_LENGTH] = "local length error",
        [RDMA_STATUS_LOCAL_QP_OP] = "local QP operation error",
        [RDMA_STATUS_LOCAL_PROTECTION] = "local protection error",
        [RDMA_STATUS_FLUSHED] = "flushed",
        [RDMA_STATUS_MEMORY_MANAGEMENT] = "memory management error",
        [RDMA_STATUS_BAD_RESPONSE] = "bad response",
        [RDMA_STATUS_LOCAL_ACCESS] = "local access error",
        [RDMA_STATUS_REMOTE_INVALID_REQUEST] = "remote invalid request error",
        [RDMA_STATUS_REMOTE_ACCESS] = "remote access error",
        [RDMA_STATUS_REMOTE_OP] = "remote operation error",
        [RDMA_STATUS_RETRY_EXCEEDED] = "transport retries exceeded",
        [RDMA_STATUS_RNR_RETRY_EXCEEDED] = "RNR retries exceeded",
    };

    return statuses[status];
}

const char *rdma_opcode_text(RdmaOpcode opcode)
{
    static const char *const opcodes[] = {
        "SEND",   "WRITE",     "READ",    "CMP_AND_SWP", "FETCH_AND_ADD",
        "REG_MR", "LOCAL_INV", "BIND_MW", "receive",     "receive",
    };

    return opcodes[opcode];
}

const char *rdma_qp_type_text(RdmaQpType type)
{
    static const char *const types[] = { "RC", "UD", "UD", "UC" };

    return types[type];
}

const char *rdma_qp_state_text(RdmaQpState state)
{
    static const char *const states[] = { "RESET", "INIT", "RTR", "RTS",
                                          "SQD",   "SQE",  "ERR" };

    return states[state];
}

const char *rdma_access_text(uint32_t access)
{
    static const char *const flags[] = {
        "IBV_ACCESS_LOCAL_WRITE", "IBV_ACCESS_REMOTE_WRITE",
        "IBV_ACCESS_REMOTE_READ", "IBV_ACCESS_REMOTE_ATOMIC",
        "IBV_ACCESS_MW_BIND",
    };

    return flags[g_bit_nth_lsf(access, -1)];
}
