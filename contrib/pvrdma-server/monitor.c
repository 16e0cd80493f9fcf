/*
 * The QMP socket: its clients, their requests, and events.
 *
 * The main thread runs it. Events may come from any thread.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "monitor.h"

#include <errno.h>
#include <glib-unix.h>

#include "folder.h"
#include "outbox.h"

#define MAX_CLIENTS 64
#define READ_BYTES 4096
#define MAX_REQUEST_BYTES 65536
/* A client that leaves this much unread loses its events. */
#define MAX_UNREAD_BYTES (1U << 20)

struct Monitor {
    Server *server;
    MonitorRun *run;
    RdmaListener *listener;
    GPtrArray *clients;
    GAsyncQueue *events;
    GSource *events_source;
};

typedef struct Client {
    Monitor *monitor;
    Outbox outbox;
    json_tokener *tokener;
    GString *unparsed;
    size_t request_bytes;
    unsigned reading;
    bool negotiated;
    bool skips_line;
} Client;

static json_object *add(json_object *parent, const char *name,
                        json_object *value)
{
    json_object_object_add(parent, name, value);
    return value;
}

static void say(Client *client, json_object *message)
{
    size_t len;
    const char *text = json_object_to_json_string_length(
        message, JSON_C_TO_STRING_NOSLASHESCAPE, &len);

    outbox_add(&client->outbox, text, len);
    outbox_add(&client->outbox, "\r\n", 2);
}

/* Takes the message. */
static void answer_error(json_object *reply, const char *class, char *message)
{
    json_object *error = add(reply, "error", json_object_new_object());
    g_autofree char *text = g_utf8_make_valid(message, -1);

    add(error, "class", json_object_new_string(class ?: "GenericError"));
    add(error, "desc", json_object_new_string(text));
    g_free(message);
}

static Options *options_of(json_object *arguments)
{
    Options *options = options_new();

    if (!arguments) {
        return options;
    }
    json_object_object_foreach(arguments, key, value)
    {
        const char *text = json_object_get_string(value) ?: "null";

        options_add(options, key, text);
        if (!value || json_object_is_type(value, json_type_array) ||
            json_object_is_type(value, json_type_object)) {
            options_refuse(options, "%s= takes a string, a number or a boolean",
                           key);
        } else if (json_object_is_type(value, json_type_string) &&
                   strlen(text) != (size_t)json_object_get_string_len(value)) {
            options_refuse(options, "%s= has a zero byte", key);
        }
    }
    return options;
}

static char *execute(Client *client, json_object *request,
                     MonitorAnswer *answer)
{
    json_object *command = NULL, *arguments = NULL;
    int members = json_object_object_get_ex(request, "execute", &command) +
                  json_object_object_get_ex(request, "arguments", &arguments) +
                  json_object_object_get_ex(request, "id", NULL);
    bool negotiates;

    /* With "arguments" misspelt, a command could act on every VM. */
    if (!json_object_is_type(command, json_type_string) ||
        members != json_object_object_length(request) ||
        (arguments && !json_object_is_type(arguments, json_type_object))) {
        return g_strdup(
            "a request is {\"execute\": NAME, \"arguments\": {...}}");
    }
    negotiates =
        g_str_equal(json_object_get_string(command), "qmp_capabilities");
    if (negotiates == client->negotiated) {
        answer->error_class = "CommandNotFound";
        return g_strdup("qmp_capabilities comes first, and only once");
    }
    client->negotiated = true;
    return negotiates ? NULL :
                        client->monitor->run(client->monitor->server,
                                             json_object_get_string(command),
                                             options_of(arguments), answer);
}

/* Takes the request, which is NULL if it was not JSON. */
static void handle(Client *client, json_object *request)
{
    json_object *reply = json_object_new_object(), *id;
    MonitorAnswer answer = { 0 };
    char *error = execute(client, request, &answer);

    if (error) {
        answer_error(reply, answer.error_class, error);
    } else {
        add(reply, "return", answer.result ?: json_object_new_object());
    }
    if (json_object_object_get_ex(request, "id", &id)) {
        add(reply, "id", json_object_get(id));
    }
    say(client, reply);
    json_object_put(reply);
    json_object_put(request);
}

/*
 * The rest of a line with a mistake must not get answers of its own. Some
 * clients send no newlines, so only a long line is followed into later reads.
 */
static void skip_line(Client *client)
{
    GString *text = client->unparsed;
    const char *newline = memchr(text->str, '\n', text->len);

    client->skips_line &= !newline;
    g_string_erase(text, 0, newline ? newline + 1 - text->str : -1);
}

static void parse_one(Client *client)
{
    GString *text = client->unparsed;
    json_object *request =
        json_tokener_parse_ex(client->tokener, text->str, (int)text->len);
    enum json_tokener_error error = json_tokener_get_error(client->tokener);
    size_t used = json_tokener_get_parse_end(client->tokener);
    bool is_long = client->request_bytes + text->len >= READ_BYTES;

    client->request_bytes += used;
    if (error == json_tokener_continue &&
        client->request_bytes <= MAX_REQUEST_BYTES) {
        g_string_truncate(text, 0);
        return;
    }
    g_string_erase(text, 0, (ssize_t)used);
    if (error != json_tokener_success || !used) {
        client->skips_line = is_long;
        skip_line(client);
    }
    json_tokener_reset(client->tokener);
    client->request_bytes = 0;
    handle(client, request);
}

static gboolean readable(int fd, GIOCondition condition, void *opaque);

/* One request at a time, so that a client that reads nothing costs nothing. */
static void serve(void *opaque)
{
    Client *client = opaque;

    while (client->unparsed->len && !outbox_waiting(&client->outbox)) {
        if (client->skips_line) {
            skip_line(client);
        } else {
            parse_one(client);
        }
    }
    if (outbox_waiting(&client->outbox)) {
        g_clear_handle_id(&client->reading, g_source_remove);
    } else if (!client->reading) {
        client->reading =
            g_unix_fd_add(client->outbox.fd, G_IO_IN, readable, client);
    }
}

static gboolean readable(int fd, GIOCondition condition G_GNUC_UNUSED,
                         void *opaque)
{
    Client *client = opaque;
    char bytes[READ_BYTES];
    ssize_t got = read(fd, bytes, sizeof(bytes));

    if (got > 0) {
        g_string_append_len(client->unparsed, bytes, got);
        serve(client);
    } else if (!got || errno != EAGAIN) {
        g_ptr_array_remove(client->monitor->clients, client);
    }
    return G_SOURCE_CONTINUE;
}

static void client_free(void *opaque)
{
    Client *client = opaque;

    g_clear_handle_id(&client->reading, g_source_remove);
    outbox_destroy(&client->outbox);
    close(client->outbox.fd);
    json_tokener_free(client->tokener);
    g_string_free(client->unparsed, true);
    g_free(client);
}

static void accepted(void *opaque, int fd)
{
    /* The QEMU release whose rdma.json the server follows. */
    static const char greeting[] =
        "{\"QMP\": {\"version\": {\"qemu\": {\"major\": 11, \"minor\": 1, "
        "\"micro\": 0}, \"package\": \"pvrdma-server\"}, \"capabilities\": "
        "[]}}\r\n";
    Monitor *monitor = opaque;
    Client *client;

    if (monitor->clients->len == MAX_CLIENTS) {
        close(fd);
        return;
    }
    client = g_new0(Client, 1);
    client->monitor = monitor;
    client->tokener = json_tokener_new();
    client->unparsed = g_string_new(NULL);
    outbox_init(&client->outbox, fd, serve, client);
    outbox_add(&client->outbox, greeting, strlen(greeting));
    g_ptr_array_add(monitor->clients, client);
}

static gboolean send_events(void *opaque)
{
    Monitor *monitor = opaque;
    json_object *event;

    g_source_set_ready_time(monitor->events_source, -1);
    while ((event = g_async_queue_try_pop(monitor->events))) {
        for (unsigned i = 0; i < monitor->clients->len; i++) {
            Client *client = monitor->clients->pdata[i];

            if (client->negotiated &&
                outbox_waiting(&client->outbox) < MAX_UNREAD_BYTES) {
                say(client, event);
            }
        }
        json_object_put(event);
    }
    return G_SOURCE_CONTINUE;
}

static gboolean dispatch(GSource *source G_GNUC_UNUSED, GSourceFunc callback,
                         void *opaque)
{
    return callback(opaque);
}

static void announce(Monitor *monitor, const char *name, json_object *data)
{
    json_object *event = json_object_new_object();
    json_object *timestamp = add(event, "timestamp", json_object_new_object());
    int64_t now = g_get_real_time();

    add(timestamp, "seconds", json_object_new_int64(now / G_USEC_PER_SEC));
    add(timestamp, "microseconds", json_object_new_int64(now % G_USEC_PER_SEC));
    add(event, "event", json_object_new_string(name));
    add(event, "data", data);
    g_async_queue_push(monitor->events, event);
    g_source_set_ready_time(monitor->events_source, 0);
}

void monitor_announce_removal(Monitor *monitor, const char *name)
{
    g_autofree char *path = g_strconcat(VM_PATH_PREFIX, name, NULL);
    json_object *data = json_object_new_object();

    add(data, "device", json_object_new_string(name));
    add(data, "path", json_object_new_string(path));
    announce(monitor, "DEVICE_DELETED", data);
}

void monitor_announce_gid(Monitor *monitor, const char *interface,
                          const RdmaGid *gid, bool bound)
{
    json_object *data = json_object_new_object();
    uint64_t halves[2];

    memcpy(halves, gid, sizeof(halves));
    add(data, "netdev", json_object_new_string(interface));
    add(data, "gid-status", json_object_new_boolean(bound));
    add(data, "subnet-prefix", json_object_new_uint64(halves[0]));
    add(data, "interface-id", json_object_new_uint64(halves[1]));
    announce(monitor, "RDMA_GID_STATUS_CHANGED", data);
}

Monitor *monitor_new(Server *server, MonitorRun *run, char **error)
{
    static GSourceFuncs when_ready = { .dispatch = dispatch };
    Monitor *monitor = g_new0(Monitor, 1);

    monitor->server = server;
    monitor->run = run;
    monitor->listener = folder_listen(server, "qmp", accepted, monitor, error);
    if (!monitor->listener) {
        g_free(monitor);
        return NULL;
    }
    monitor->clients = g_ptr_array_new_with_free_func(client_free);
    monitor->events = g_async_queue_new();
    monitor->events_source = g_source_new(&when_ready, sizeof(GSource));
    g_source_set_callback(monitor->events_source, send_events, monitor, NULL);
    g_source_attach(monitor->events_source, NULL);
    return monitor;
}

void monitor_free(Monitor *monitor)
{
    send_events(monitor);
    g_source_destroy(monitor->events_source);
    g_source_unref(monitor->events_source);
    g_async_queue_unref(monitor->events);
    g_ptr_array_unref(monitor->clients);
    rdma_listener_free(monitor->listener);
    g_free(monitor);
}
