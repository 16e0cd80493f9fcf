/*
 * Runs commands, one at a time, and relays their streams.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent.h"

/* More than a pipe holds, so only a background job can have written it. */
#define LAST_READS 8

typedef struct Command {
    pid_t pid;
    int streams[3]; /* our ends of its standard ones; -1 when closed */
    Message input;
    size_t input_taken;
} Command;

static int port;

static void close_stream(Command *command, int stream)
{
    if (command->streams[stream] >= 0) {
        close(command->streams[stream]);
    }
    command->streams[stream] = -1;
}

static pid_t fork_with_pipes(int *streams)
{
    int pipes[3][2];
    pid_t pid;

    for (int i = 0; i < 3; i++) {
        check(!pipe2(pipes[i], O_CLOEXEC), "pipe");
    }
    pid = fork();
    for (int i = 0; i < 3; i++) {
        int theirs = pipes[i][i != STDIN_FILENO];

        streams[i] = pipes[i][i == STDIN_FILENO];
        check((pid ? close(theirs) : dup2(theirs, i)) >= 0, "dup2");
    }
    check(pid || setsid() >= 0, "setsid");
    return pid;
}

static void start(Command *command, const Message *request)
{
    int *streams = command->streams;

    streams[STDERR_FILENO] = -1;
    command->input.length = command->input_taken = 0;
    command->pid = request->kind == RUN ? fork_with_pipes(streams) :
                                          forkpty(streams, NULL, NULL, NULL);
    check(command->pid >= 0, "fork");
    if (!command->pid) {
        /* A shell's background job, as we are, ignores the last two. */
        check(signal(SIGPIPE, SIG_DFL) != SIG_ERR &&
                  signal(SIGINT, SIG_DFL) != SIG_ERR &&
                  signal(SIGQUIT, SIG_DFL) != SIG_ERR,
              "signal");
        refresh_files();
        execl("/.lab/bin/busybox", "sh", "-c", request->data, NULL);
        check(false, "sh");
    }
    if (request->kind == RUN_ON_TERMINAL) {
        streams[STDOUT_FILENO] = dup(streams[STDIN_FILENO]);
    }
    for (int i = 0; i < 3; i++) {
        fcntl(streams[i], F_SETFL, O_NONBLOCK);
    }
}

/* Returns whether there was any. */
static bool pass_output(Command *command, int stream)
{
    char data[OUTPUT_BYTES];
    ssize_t got = command->streams[stream] < 0 ?
                      0 :
                      read(command->streams[stream], data, sizeof(data));

    if (got > 0) {
        say(port, stream == STDOUT_FILENO ? OUTPUT : ERRORS, data, got);
    } else if (!got || errno != EAGAIN) {
        close_stream(command, stream);
    }
    return got > 0;
}

static void pass_input(Command *command)
{
    Message *input = &command->input;
    ssize_t taken = write(command->streams[STDIN_FILENO],
                          input->data + command->input_taken,
                          input->length - command->input_taken);

    if (taken < 0 && errno != EAGAIN) {
        close_stream(command, STDIN_FILENO);
    } else if (taken > 0 && (command->input_taken += taken) == input->length) {
        say(port, TOOK_INPUT, "", 0);
    }
}

/* Once to each process. A command that has just started leads no group yet. */
static void send_signal(const Command *command, int number)
{
    if (kill(-command->pid, number)) {
        kill(command->pid, number);
    }
}

static void obey(Command *command)
{
    static Message message;

    if (!receive(port, &message)) {
        send_signal(command, SIGKILL);
        exit(0);
    }
    if (message.kind == INPUT && message.length) {
        command->input = message;
        command->input_taken = 0;
    } else if (message.kind == INPUT) {
        close_stream(command, STDIN_FILENO);
    } else if (message.kind == WINDOW) {
        ioctl(command->streams[STDOUT_FILENO], TIOCSWINSZ, message.data);
    } else if (message.kind == SIGNAL) {
        send_signal(command, message.data[0]);
    }
}

static void attend(Command *command)
{
    int ended = (int)syscall(SYS_pidfd_open, command->pid, 0);
    const int *streams = command->streams;

    check(ended >= 0, "pidfd_open");
    for (;;) {
        bool has_input = command->input_taken < command->input.length;
        struct pollfd waits[] = {
            { has_input ? streams[STDIN_FILENO] : -1, POLLOUT, 0 },
            { streams[STDOUT_FILENO], POLLIN, 0 },
            { streams[STDERR_FILENO], POLLIN, 0 },
            { port, POLLIN, 0 },
            { ended, POLLIN, 0 },
        };

        check(poll(waits, sizeof(waits) / sizeof(*waits), -1) > 0, "poll");
        if (waits[4].revents) {
            break;
        }
        if (waits[STDIN_FILENO].revents) {
            pass_input(command);
        }
        for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
            if (waits[stream].revents) {
                pass_output(command, stream);
            }
        }
        if (waits[3].revents) {
            obey(command);
        }
    }
    close(ended);
}

/* A job that it left in the background must not die of a closed pipe. */
static void discard_later_output(int fd)
{
    char data[OUTPUT_BYTES];

    if (fd >= 0 && !isatty(fd) && !fork()) {
        close(port);
        fcntl(fd, F_SETFL, 0);
        while (read(fd, data, sizeof(data)) > 0) {
        }
        _exit(0);
    }
}

static void finish(Command *command)
{
    uint8_t code;
    int status;

    check(waitpid(command->pid, &status, 0) > 0, "waitpid");
    code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    close_stream(command, STDIN_FILENO);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        for (int i = 0; i < LAST_READS && pass_output(command, stream); i++) {
        }
        discard_later_output(command->streams[stream]);
        close_stream(command, stream);
    }
    say(port, EXITED, &code, sizeof(code));
    while (waitpid(-1, NULL, WNOHANG) > 0) {
    }
}

void serve_commands(int fd)
{
    static Message request;
    static Command command;

    port = fd;
    check(signal(SIGCHLD, SIG_DFL) != SIG_ERR, "signal");
    while (receive(port, &request)) {
        /* Anything else was for a command that has ended. */
        if (request.kind == RUN || request.kind == RUN_ON_TERMINAL) {
            start(&command, &request);
            attend(&command);
            finish(&command);
        } else if (request.kind == MULTIPLEX) {
            serve_streams(port);
        }
    }
}
