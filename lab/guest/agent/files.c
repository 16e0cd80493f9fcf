/*
 * The host's files, which change behind the back of the guest's caches.
 *
 * Linux drops on request what it has cached of files that no process uses.
 * The others, and the folders above them, have to be looked up one by one.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent.h"

/* As lab-root has it. */
#define CHANGES "/.lab/mnt/layer/changes"
#define REPLACED ".lab-replaced-"
#define DELETED " (deleted)"

typedef struct Mount {
    char *folder; /* the root's is empty */
    bool is_hosts;
    struct Mount *earlier;
} Mount;

/* A file that a process uses, and the link in /proc that leads to it. */
typedef void Visit(const char *path, const char *link);

static Mount *mounts;

/* Returns whether any is the host's. */
static bool read_mounts(void)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    bool any = false;

    for (struct mntent *each; table && (each = getmntent(table));) {
        bool is_root = !strcmp(each->mnt_dir, "/");
        Mount *mount = malloc(sizeof(*mount));

        check(mount, "memory");
        *mount = (Mount){ strdup(each->mnt_dir + is_root),
                          !strcmp(each->mnt_type, "virtiofs") ||
                              (is_root && !strcmp(each->mnt_type, "overlay")),
                          mounts };
        mounts = mount;
        any |= mount->is_hosts;
    }
    endmntent(table);
    return any;
}

static bool is_within(const char *path, const char *folder)
{
    size_t len = strlen(folder);

    return !strncmp(path, folder, len) && (path[len] == '/' || !path[len]);
}

/* Any other file system is left alone: a user's NFS mount may be hanging. */
static bool is_hosts(const char *path)
{
    const Mount *nearest = NULL;

    for (const Mount *each = mounts; each; each = each->earlier) {
        if (is_within(path, each->folder) &&
            (!nearest || strlen(each->folder) > strlen(nearest->folder))) {
            nearest = each;
        }
    }
    return nearest && nearest->is_hosts;
}

static void visit_mappings(const char *process, Visit *visit)
{
    char line[PATH_MAX + 128], link[PATH_MAX];
    FILE *maps;

    (void)snprintf(link, sizeof(link), "%s/maps", process);
    maps = fopen(link, "re");
    while (maps && fgets(line, sizeof(line), maps)) {
        char *path = strchr(line, '/'), *end;
        unsigned long start = strtoul(line, &end, 16);

        if (path) {
            (void)snprintf(link, sizeof(link), "%s/map_files/%lx-%lx", process,
                           start, strtoul(end + 1, NULL, 16));
            visit(strsep(&path, "\n"), link);
        }
    }
    if (maps) {
        (void)fclose(maps);
    }
}

static void visit_processes(Visit *mapping, Visit *descriptor)
{
    glob_t found;

    glob("/proc/[0-9]*{,/cwd,/fd/*}", GLOB_BRACE | GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char path[PATH_MAX] = "", *name = found.gl_pathv[i];

        if (!strchr(name + strlen("/proc/"), '/')) {
            visit_mappings(name, mapping);
        } else if (readlink(name, path, sizeof(path) - 1) > 0 && *path == '/') {
            descriptor(path, name);
        }
    }
    globfree(&found);
}

static int compare(const void *a, const void *b)
{
    return strcmp(a, b);
}

static bool is_first_visit(const char *path)
{
    static void *seen;

    return !tfind(path, &seen, compare) &&
           tsearch(strdup(path), &seen, compare);
}

/*
 * overlayfs keeps a name that is in use, even if the host has given it to
 * another file. Only removing the name makes it let go, and that leaves a
 * whiteout in the layer, which would hide the new file.
 */
static void release_name(const char *path)
{
    char upper[2 * PATH_MAX], aside[2 * PATH_MAX];
    const char *aside_in_root = aside + strlen(CHANGES);
    struct stat own;

    for (const Mount *each = mounts; each; each = each->earlier) {
        if (is_within(each->folder, path)) {
            return;
        }
    }
    (void)snprintf(upper, sizeof(upper), CHANGES "%s", path);
    if (!lstat(upper, &own) && !S_ISDIR(own.st_mode)) {
        return; /* the node's own version stands */
    }
    if (unlink(path)) {
        (void)snprintf(aside, sizeof(aside), "%.*s/" REPLACED "%lx",
                       (int)(strrchr(upper, '/') - upper), upper,
                       (unsigned long)arc4random());
        check(!rename(path, aside_in_root), path);
        unlink(upper);
        /* What the node has written in the folder keeps its path. */
        check(!rmdir(aside) || !rename(aside, upper), path);
    } else {
        unlink(upper);
    }
}

/* From the top down, as a folder that was replaced takes its files with it. */
static void revalidate(const char *path, const char *unused)
{
    char folder[PATH_MAX], name[PATH_MAX];

    (void)unused;
    for (const char *end = path; *end;) {
        (void)snprintf(folder, sizeof(folder), "%.*s", (int)(end - path), path);
        end = strchrnul(end + 1, '/');
        (void)snprintf(name, sizeof(name), "%.*s", (int)(end - path), path);
        /*
         * Before it would create a name, FUSE asks the host, whatever it has
         * cached. A link from another file system never creates one.
         */
        if (is_first_visit(name) && is_hosts(folder) &&
            !strstr(name, REPLACED) && link("/proc/version", name) &&
            errno == ESTALE) {
            release_name(name);
        }
    }
}

/* Reconfiguring a file system drops its unused names, and their contents. */
static void drop_unused(const char *folder)
{
    int context = fspick(AT_FDCWD, folder, FSPICK_CLOEXEC);

    /* A later mount may have hidden it. */
    check(context < 0 ||
              !fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0),
          folder);
    close(context);
}

void refresh_files(void)
{
    int lock;

    if (!read_mounts()) {
        return;
    }
    /* Another command must not start while a whiteout hides its program. */
    lock = open("/.lab/init", O_RDONLY | O_CLOEXEC);
    check(!flock(lock, LOCK_EX), "flock");
    visit_processes(revalidate, revalidate);
    for (const Mount *each = mounts; each; each = each->earlier) {
        revalidate(each->folder, NULL);
    }
    /* The overlay first, as its names hold those of the root under it. */
    if (is_hosts("/")) {
        drop_unused("/");
    }
    for (const Mount *each = mounts; each; each = each->earlier) {
        if (each->is_hosts && *each->folder && is_hosts(each->folder)) {
            drop_unused(each->folder);
            statx(AT_FDCWD, each->folder, AT_STATX_FORCE_SYNC, STATX_MTIME,
                  &(struct statx){ 0 });
        }
    }
    close(lock);
}

/*
 * The new QEMU's file server opens each file by its name, so it cannot serve
 * one that has been deleted. Returns that file's kind of file system, or 0.
 */
static long if_deleted(const char *path, const char *link, struct statx *file)
{
    struct statfs where;

    return strstr(path, DELETED) && is_hosts(path) && !statfs(link, &where) &&
                   !statx(AT_FDCWD, link, AT_STATX_FORCE_SYNC,
                          STATX_BASIC_STATS, file) &&
                   S_ISREG(file->stx_mode) && !file->stx_nlink ?
               where.f_type :
               0;
}

/* A program that was rebuilt while it runs then goes on from the cache. */
static void read_into_cache(const char *path, const char *link)
{
    static char data[1 << 17];
    struct statx file = { 0 };
    long kind = if_deleted(path, link, &file);

    (void)snprintf(data, sizeof(data), "%ld %llu", kind, file.stx_ino);
    if ((kind == FUSE_SUPER_MAGIC || kind == OVERLAYFS_SUPER_MAGIC) &&
        is_first_visit(data)) {
        int fd = open(link, O_RDONLY | O_CLOEXEC);

        while (read(fd, data, sizeof(data)) > 0) {
        }
        close(fd);
    }
}

/* In the working folder, a read or write always goes to the file server. */
static void keep_open_file(const char *path, const char *link)
{
    if (if_deleted(path, link, &(struct statx){ 0 }) == FUSE_SUPER_MAGIC) {
        printf("it would lose %s, which is open as %s\n", path, link);
    } else {
        read_into_cache(path, link);
    }
}

void keep_deleted_files(void)
{
    read_mounts();
    visit_processes(read_into_cache, keep_open_file);
}
