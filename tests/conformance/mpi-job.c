/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Runs MPICH's tests one after another in one MPI job, since an emulated node
 * takes a second to start each rank. Each test is linked as a shared library.
 *
 * A line of input is a test's file, and then "arg=VALUE" and "env=CVAR=VALUE"
 * as in MPICH's lists. After the test each rank prints "[ended STATUS]". With
 * the word "last", the test's MPI_Finalize() ends the job.
 */
#include <dlfcn.h>
#include <err.h>
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MAX_WORDS 32

typedef struct Cvar {
    MPI_T_cvar_handle handle;
    int before;
} Cvar;

static bool is_last;

/* The tests call this in place of MPICH's. They see that MPI has started. */
int MPI_Finalize(void)
{
    return is_last ? PMPI_Finalize() : MPI_Barrier(MPI_COMM_WORLD);
}

/*
 * A rank that waits gives its turn to the node's other processors, which TCG
 * does at a PAUSE, and then to the other ranks on its own.
 */
int sched_yield(void)
{
    __builtin_ia32_pause();
    return (int)syscall(SYS_sched_yield);
}

/* MPICH sleeps for 1 us between polls, and an emulated timer costs far more. */
int usleep(useconds_t microseconds)
{
    struct timespec time = { microseconds / 1000000,
                             microseconds % 1000000 * 1000L };

    return microseconds == 1 ? sched_yield() : nanosleep(&time, NULL);
}

static void check(int error, const char *name)
{
    if (error) {
        errx(1, "MPI_T refuses %s: error %d", name, error);
    }
}

static int enum_value(MPI_T_enum choices, const char *wanted)
{
    for (int i = 0;; i++) {
        char name[128];
        int value, length = sizeof(name);

        check(MPI_T_enum_get_item(choices, i, &value, name, &length), wanted);
        if (!strcmp(name, wanted)) {
            return value;
        }
    }
}

static bool set_cvar(Cvar *cvar, char *setting)
{
    const char *name = strsep(&setting, "=");
    MPI_Datatype type;
    MPI_T_enum choices;
    int index, count, value;

    /* MPICH ignores a name that it does not know in the environment too. */
    if (MPI_T_cvar_get_index(name, &index) == MPI_T_ERR_INVALID_NAME) {
        return false;
    }
    check(MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, &choices, NULL,
                              NULL, NULL, NULL),
          name);
    if (type != MPI_INT) {
        errx(1, "%s is not a number", name);
    }
    value = choices == MPI_T_ENUM_NULL ? (int)strtol(setting, NULL, 0) :
                                         enum_value(choices, setting);
    check(MPI_T_cvar_handle_alloc(index, NULL, &cvar->handle, &count), name);
    check(MPI_T_cvar_read(cvar->handle, &cvar->before), name);
    check(MPI_T_cvar_write(cvar->handle, &value), name);
    return true;
}

/*
 * UCX and libfabric cache registrations until they see a munmap(), and they do
 * not see the loader's. The next test's arrays would have this one's pages.
 */
static void unload(void *test, void *symbol)
{
    struct dl_find_object found;

    _dl_find_object(symbol, &found);
    dlclose(test);
    munmap(found.dlfo_map_start,
           (char *)found.dlfo_map_end - (char *)found.dlfo_map_start);
}

static int run_test(char *line)
{
    char *argv[MAX_WORDS + 1] = { strsep(&line, " ") };
    Cvar cvars[MAX_WORDS];
    int argc = 1, cvar_count = 0, status;
    void *test = dlopen(argv[0], RTLD_LAZY);
    int (*test_main)(int, char **) = test ? dlsym(test, "main") : NULL;

    if (!test_main) {
        errx(1, "%s", dlerror());
    }
    while (line) {
        char *word = strsep(&line, " ");

        if (argc + cvar_count == MAX_WORDS) {
            errx(1, "a line may have %d words", MAX_WORDS);
        } else if (!strcmp(word, "last")) {
            is_last = true;
        } else if (!strcmp(strsep(&word, "="), "arg")) {
            argv[argc++] = word;
        } else {
            cvar_count += set_cvar(&cvars[cvar_count], word);
        }
    }
    status = test_main(argc, argv);
    if (is_last) {
        return status;
    }
    while (cvar_count--) {
        Cvar *cvar = &cvars[cvar_count];

        check(MPI_T_cvar_write(cvar->handle, &cvar->before), "an old value");
        MPI_T_cvar_handle_free(&cvar->handle);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    unload(test, (void *)test_main);
    return status;
}

int main(void)
{
    int rank, level;

    dup2(STDOUT_FILENO, STDERR_FILENO);
    MPI_Init(NULL, NULL);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    while (!is_last) {
        char line[2048] = "";

        if (rank == 0 && !fgets(line, sizeof(line), stdin)) {
            errx(1, "no last test");
        }
        line[strcspn(line, "\n")] = '\0';
        MPI_Bcast(line, sizeof(line), MPI_CHAR, 0, MPI_COMM_WORLD);
        printf("[ended %d]\n", run_test(line));
        (void)fflush(stdout);
    }
    return MPI_T_finalize();
}
