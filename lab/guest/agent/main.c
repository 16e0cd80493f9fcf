/*
 * The lab's one program in a guest. It is static, so it runs in any root.
 *
 *   lab-agent PORT       runs the lab's commands
 *   lab-agent --listen   runs other nodes' commands
 *   lab-agent --before-migration
 *   lab-agent --as UID GID NAME=VALUE... -- COMMAND...
 *   ssh NODE COMMAND     and rsh, as links to it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent.h"

static void run_as(char **words)
{
    uid_t user = strtoul(words[0], NULL, 10);
    gid_t group = strtoul(words[1], NULL, 10);

    /* So that it can open /dev/stdout and its terminal. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        check(!fchown(fd, user, group), "chown");
    }
    check(!setgroups(0, NULL) && !setgid(group) && !setuid(user), "setuid");
    for (words += 2; *words && strcmp(*words, "--") != 0; words++) {
        putenv(*words);
    }
    check(*words && words[1], "no command");
    execv(words[1], words + 1);
    check(false, words[1]);
}

int main(int argc, char **argv)
{
    int port;

    if (strcmp(program_invocation_short_name, "lab-agent") != 0) {
        return remote_shell(argv + 1);
    }
    if (argc > 4 && !strcmp(argv[1], "--as")) {
        run_as(argv + 2);
    }
    check(argc == 2, "usage: lab-agent PORT");
    check(signal(SIGPIPE, SIG_IGN) != SIG_ERR, "signal");
    if (!strcmp(argv[1], "--listen")) {
        serve_network();
    }
    if (!strcmp(argv[1], "--before-migration")) {
        keep_deleted_files();
        return 0;
    }
    port = open(argv[1], O_RDWR | O_CLOEXEC);
    check(port >= 0, argv[1]);
    say(port, BOOTED, "", 0);
    serve_commands(port);
    return 0;
}
