/*
 * What the tests run on when they are linked with the strict adapter.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "fixture.h"
#include "tests/adapter/strict.h"

const TestTarget fixture_targets[] = {
    { "", ON_NETDEV, NULL, strict_reset },
    { "/rings", ON_RINGS, NULL, strict_reset },
    { "/shm", ON_SHM, NULL, strict_reset },
    { "/mlx5", ON_MLX5, "mlx5", strict_reset },
    { "/bnxt_re", ON_BNXT_RE, "bnxt_re", strict_reset },
    { "/irdma", ON_IRDMA, "irdma", strict_reset },
    { NULL },
};
