/*
 * What libibverbs loads. It loads in turn the provider that was built for that
 * very rdma-core, and otherwise leaves the device to the stock one.
 *
 * The number in a provider's file name is not enough, as structures have
 * changed while it stayed the same. This file uses none of them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every libibverbs has it. Only its address matters here. */
extern char ibv_get_sysfs_path[];

/* Cuts the path at its last such character, and returns what followed. */
static const char *cut_at(char *path, char separator)
{
    char *last = strrchr(path, separator);

    if (!last) {
        return "";
    }
    *last = 0;
    return last + 1;
}

/*
 * The library's file is named as libibverbs.so.1.14.44.0 is, for rdma-core
 * 44.0.
 */
static bool load_extended(const char *own_file)
{
    char library[PATH_MAX], folder[PATH_MAX], provider[2 * PATH_MAX + 32];
    Dl_info verbs;

    if (!dladdr(ibv_get_sysfs_path, &verbs) ||
        !realpath(verbs.dli_fname, library) || !realpath(own_file, folder)) {
        return false;
    }
    cut_at(folder, '/');
    cut_at(library, '.');
    (void)snprintf(provider, sizeof(provider), "%s/rdma-core-%s.so", folder,
                   cut_at(library, '.'));
    return dlopen(provider, RTLD_NOW);
}

__attribute__((constructor)) static void load(void)
{
    const char *wanted = getenv("PVRDMA_PROVIDER") ?: "";
    char stock[PATH_MAX + sizeof(".stock")];
    Dl_info own;

    if (!dladdr(load, &own)) {
        return;
    }
    if (strcasecmp(wanted, "stock") != 0 && !load_extended(own.dli_fname) &&
        !strcasecmp(wanted, "extended")) {
        (void)fprintf(stderr,
                      "pvrdma: the extended provider has no build for this "
                      "rdma-core, so the "
                      "stock one is used: %s\n",
                      dlerror() ?: "libibverbs has no version in its name");
    }
    /* The guest package puts this file in place of the stock provider's. */
    (void)snprintf(stock, sizeof(stock), "%s.stock", own.dli_fname);
    dlopen(stock, RTLD_NOW);
}
