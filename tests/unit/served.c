/*
 * pvrdma-server in a thread of the test's own process, with a simulation's VMs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "served.h"

#include "contrib/pvrdma-server/log.h"
#include "contrib/pvrdma-server/qemu_args.h"
#include "contrib/pvrdma-server/server.h"

struct Served {
    char *folder;
    Server *server;
    GThread *thread;
    int monitor;
    json_object *line;
    GString *events;
};

static GMutex log_lock;
static GString *logged;

/* In place of the server's own. */
void log_message(const char *subject G_GNUC_UNUSED, const char *format, ...)
{
    va_list args;

    g_mutex_lock(&log_lock);
    va_start(args, format);
    g_string_append_vprintf(logged, format, args);
    va_end(args);
    g_mutex_unlock(&log_lock);
}

/* No QEMU reads these files here, and the real writer is a forked process. */
char *qemu_args_write(const Server *server G_GNUC_UNUSED,
                      const VmConfig *config G_GNUC_UNUSED)
{
    return NULL;
}

void qemu_args_remove(const Server *server G_GNUC_UNUSED,
                      const VmConfig *config G_GNUC_UNUSED)
{
}

bool served_has_logged(const char *text)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED =
        g_mutex_locker_new(&log_lock);

    return strstr(logged->str, text);
}

const char *served_text(json_object *answer, const char *pointer)
{
    json_object *found;

    return json_pointer_get(answer, pointer, &found) ?
               NULL :
               json_object_get_string(found);
}

json_object *served_read(Served *served, int monitor)
{
    g_autoptr(GString) line = g_string_new(NULL);

    while (!g_str_has_suffix(line->str, "\n")) {
        char bytes[4096], *end;
        ssize_t got = recv(monitor, bytes, sizeof(bytes), MSG_PEEK);

        g_assert_cmpint(got, >, 0);
        end = memchr(bytes, '\n', got);
        g_string_append_len(
            line, bytes, recv(monitor, bytes, end ? end + 1 - bytes : got, 0));
    }
    json_object_put(served->line);
    served->line = json_tokener_parse(line->str);
    g_assert_nonnull(served->line);
    g_string_append(served->events, served_text(served->line, "/event") ?: "");
    return served->line;
}

json_object *served_ask(Served *served, const char *command, const char *format,
                        ...)
{
    g_autofree char *arguments = NULL, *request = NULL;
    va_list args;

    va_start(args, format);
    arguments = g_strdup_vprintf(format, args);
    va_end(args);
    request = g_strdup_printf("{'execute': '%s', 'arguments': %s}", command,
                              arguments);
    g_strdelimit(request, "'", '"');
    g_assert_no_errno(send(served->monitor, request, strlen(request), 0));
    while (served_text(served_read(served, served->monitor), "/event")) {
    }
    return served->line;
}

void served_expect_success(json_object *answer)
{
    g_assert_cmpstr(served_text(answer, "/error/desc"), ==, NULL);
}

void served_await_event(Served *served, const char *name)
{
    while (!strstr(served->events->str, name)) {
        served_read(served, served->monitor);
    }
    g_string_truncate(served->events, 0);
}

uint64_t served_stat(Served *served, int node, const char *name)
{
    g_autofree char *pointer = g_strconcat("/return/", name, NULL);
    const char *value = served_text(
        served_ask(served, "qom-get", "{'path': '%s', 'property': 'stats'}",
                   sim_vm_names[node]),
        pointer);

    g_assert_nonnull(value);
    return g_ascii_strtoull(value, NULL, 10);
}

static void *run(void *server)
{
    server_run(server);
    return NULL;
}

Served *served_new(const char *properties)
{
    Served *served = g_new0(Served, 1);
    char *error = NULL;

    logged = g_string_new(NULL);
    served->events = g_string_new(NULL);
    sim_properties.server = served->folder =
        g_dir_make_tmp("pvrdma-XXXXXX", NULL);
    served->server = server_new(served->folder, &error);
    g_assert_cmpstr(error, ==, NULL);
    served->thread = g_thread_new("server", run, served->server);
    served->monitor = client_connect("qmp", "");
    g_assert_nonnull(served_text(served_read(served, served->monitor), "/QMP"));
    served_expect_success(served_ask(served, "qmp_capabilities", "{}"));
    for (int i = 0; i < 2; i++) {
        served_expect_success(served_ask(
            served, "device_add",
            "{'id': '%s', 'mac': '52:54:00:00:00:0%d', 'mtu': 9000%s}",
            sim_vm_names[i], i + 1, properties));
    }
    return served;
}

void served_free(Served *served)
{
    served_expect_success(served_ask(served, "quit", "{}"));
    g_thread_join(served->thread);
    server_free(served->server);
    close(served->monitor);
    g_assert_no_errno(rmdir(served->folder));
    sim_properties.server = NULL;
    json_object_put(served->line);
    g_string_free(served->events, true);
    g_string_free(logged, true);
    g_free(served->folder);
    g_free(served);
}

Pair *served_pair(Served *served)
{
    Pair *p = pair_new((Setup){ .max_sge = RDMA_MAX_SGE });

    for (int i = 0; i < 2; i++) {
        expect_soon(p->sim, served_stat(served, i, "fabric_joins") >
                                served_stat(served, i, "fabric_leaves"));
    }
    return p;
}
