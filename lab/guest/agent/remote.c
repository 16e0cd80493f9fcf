/*
 * Commands from one node to another, as mpirun starts them.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent.h"

/* lab-await-listener knows this. */
#define PORT 222

static int new_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;

    check(fd >= 0 && !setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)),
          "socket");
    return fd;
}

void serve_network(void)
{
    struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(PORT) };
    int listener = new_socket();

    check(!bind(listener, (struct sockaddr *)&any, sizeof(any)) &&
              !listen(listener, SOMAXCONN) &&
              signal(SIGCHLD, SIG_IGN) != SIG_ERR && !daemon(0, 0),
          "listen");
    for (;;) {
        int caller = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

        if (caller >= 0 && !fork()) {
            close(listener);
            serve_commands(caller);
            exit(0);
        }
        close(caller);
    }
}

/* A static program has no resolver, and the names are the lab's own. */
static int call(const char *host)
{
    struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(PORT) };
    char numbered[INET_ADDRSTRLEN];
    int fd = new_socket();

    host = strchr(host, '@') ? strchr(host, '@') + 1 : host;
    if (!strncmp(host, "node", strlen("node"))) {
        (void)snprintf(numbered, sizeof(numbered), "192.0.2.%s",
                       host + strlen("node"));
        host = numbered;
    }
    if (!inet_aton(strcmp(host, "localhost") ? host : "127.0.0.1",
                   &to.sin_addr)) {
        (void)fprintf(stderr, "%s is neither nodeN nor an IPv4 address\n",
                      host);
        exit(UINT8_MAX);
    }
    check(!connect(fd, (struct sockaddr *)&to, sizeof(to)), host);
    return fd;
}

static void add_word(FILE *line, const char *word)
{
    (void)fputs(" '", line);
    for (; *word; word++) {
        (void)(*word == '\'' ? fputs("'\\''", line) : fputc(*word, line));
    }
    (void)fputc('\'', line);
}

/* As with ssh the words are a line of shell. It gets our user, folder and
 * environment. */
static void send_command(int fd, char **words)
{
    char *line, *script, *folder = get_current_dir_name();
    size_t length;
    FILE *text = open_memstream(&script, &length);

    for (; *words; words++) {
        (void)fprintf(text, "%s ", *words);
    }
    check(!fclose(text), "memory");
    text = open_memstream(&line, &length);
    (void)fputs("cd", text);
    add_word(text, folder ?: "/");
    (void)fprintf(text, "; exec /.lab/commands/lab-agent --as %u %u", getuid(),
                  getgid());
    for (char **each = environ; *each; each++) {
        add_word(text, *each);
    }
    (void)fputs(" -- /bin/sh -c", text);
    add_word(text, *script ? script : "exec /bin/sh");
    check(!fclose(text) && length <= UINT16_MAX && say(fd, RUN, line, length),
          "a command and its environment have at most 65535 bytes");
    free(line);
    free(script);
    free(folder);
}

static int relay(int fd)
{
    static Message message;
    struct pollfd waits[] = { { fd, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };

    while (poll(waits, 2, -1) > 0) {
        if (waits[1].revents) {
            ssize_t got = read(STDIN_FILENO, message.data, OUTPUT_BYTES);

            say(fd, INPUT, message.data, got > 0 ? got : 0);
            waits[1].fd = -1;
        }
        if (!waits[0].revents) {
            continue;
        }
        if (!receive(fd, &message)) {
            break;
        }
        if (message.kind == EXITED) {
            return (uint8_t)message.data[0];
        }
        if (message.kind == TOOK_INPUT) {
            waits[1].fd = STDIN_FILENO;
        } else {
            write_all(message.kind == OUTPUT ? STDOUT_FILENO : STDERR_FILENO,
                      message.data, message.length);
        }
    }
    return UINT8_MAX;
}

/* ssh takes options on both sides of the host. */
static char **skip_options(char **words)
{
    for (; *words && **words == '-'; words++) {
        words += strlen(*words) == 2 && strchr("EFJbceilmop", (*words)[1]) &&
                 words[1];
    }
    return words;
}

int remote_shell(char **arguments)
{
    char **words = skip_options(arguments);
    int fd;

    if (!*words) {
        (void)fputs("usage: ssh NODE [COMMAND]\n", stderr);
        return UINT8_MAX;
    }
    fd = call(*words);
    send_command(fd, skip_options(words + 1));
    return relay(fd);
}
