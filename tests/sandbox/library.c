/*
 * With the server's sandbox.c, a library that confines a Python test.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <infiniband/verbs.h>
#include <seccomp.h>

#include "contrib/pvrdma-server/sandbox.h"

void hide_landlock(int error);
void enter(char *folder, bool uses_adapter);
void finish(void);
int resolve_mac(const union ibv_gid *own, const union ibv_gid *peer,
                uint8_t *mac);

static Sandbox sandbox;
static union ibv_gid own_gid;

/* From this process and its children, as a kernel without it answers. */
void hide_landlock(int error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

    g_assert_false(seccomp_rule_add(filter, SCMP_ACT_ERRNO(error),
                                    SCMP_SYS(landlock_create_ruleset), 0));
    g_assert_false(seccomp_load(filter));
    seccomp_release(filter);
}

void enter(char *folder, bool uses_adapter)
{
    sandbox.folders = g_ptr_array_new();
    g_ptr_array_add(sandbox.folders, folder);
    sandbox.uses_adapter = uses_adapter;
    g_assert_null(sandbox_enter(&sandbox));
}

void finish(void)
{
    g_assert_null(sandbox_finish(&sandbox));
}

/* In place of libibverbs' own, which needs an adapter. */
int ibv_query_gid(struct ibv_context *context G_GNUC_UNUSED,
                  uint8_t port_num G_GNUC_UNUSED, int index G_GNUC_UNUSED,
                  union ibv_gid *gid)
{
    *gid = own_gid;
    return 0;
}

/* As mlx4's provider does for each address handle. */
int resolve_mac(const union ibv_gid *own, const union ibv_gid *peer,
                uint8_t *mac)
{
    struct ibv_ah_attr address = { .grh.dgid = *peer, .is_global = true };

    own_gid = *own;
    return ibv_resolve_eth_l2_from_gid(NULL, &address, mac, &(uint16_t){ 0 });
}
