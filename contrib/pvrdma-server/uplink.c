/*
 * The switch's ways out: a tap, or sockets with QEMU's stream protocol.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "uplink.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "hw/rdma/util/rdma_listener.h"
#include "log.h"
#include "options.h"

/* TUN_F_USO4 and TUN_F_USO6, which are newer than some systems' headers. */
#define UDP_OFFLOADS 0x60
#define RECONNECT_MS 500

struct Uplink {
    Switch *sw;
    char *name;
    char *path;
    RdmaSocketAddress address;
    bool calls;
    RdmaListener *listener;
    unsigned retry;
    GQueue cables;
};

typedef struct Cable {
    Uplink *uplink;
    SwitchPort *port;
} Cable;

static gboolean call(void *opaque);

static void cable_free(void *opaque)
{
    Cable *cable = opaque;

    g_clear_pointer(&cable->port, switch_port_free);
    g_free(cable);
}

static void call_later(Uplink *uplink)
{
    uplink->retry = g_timeout_add(RECONNECT_MS, call, uplink);
}

static void cable_ended(void *opaque)
{
    Uplink *uplink = ((Cable *)opaque)->uplink;

    g_queue_remove(&uplink->cables, opaque);
    cable_free(opaque);
    if (uplink->calls) {
        call_later(uplink);
    } else if (!uplink->listener) {
        log_message(uplink->name, "the tap has gone");
    }
}

static bool add_cable(Uplink *uplink, const RdmaSocketConfig *config)
{
    static const SwitchPortOps ops = { .ended = cable_ended };
    Cable *cable = g_new0(Cable, 1);

    cable->uplink = uplink;
    cable->port = switch_port_new(uplink->sw, uplink->name, NULL, &ops, cable);
    if (!cable->port) {
        log_message(uplink->name, "the switch has %d ports already",
                    SWITCH_MAX_PORTS);
        close(config->fd);
    } else if (switch_port_connect(cable->port, config)) {
        g_queue_push_tail(&uplink->cables, cable);
        return true;
    }
    cable_free(cable);
    return false;
}

static bool add_stream(Uplink *uplink, int fd)
{
    if (!uplink->path) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    }
    return add_cable(
        uplink, &(RdmaSocketConfig){ .kind = RDMA_SOCKET_STREAM, .fd = fd });
}

static void accepted(void *uplink, int fd)
{
    add_stream(uplink, fd);
}

static gboolean call(void *opaque)
{
    Uplink *uplink = opaque;
    int fd = rdma_address_connect(&uplink->address);

    uplink->retry = 0;
    if (fd < 0 || !add_stream(uplink, fd)) {
        call_later(uplink);
    }
    return G_SOURCE_REMOVE;
}

static char *open_tap(Uplink *uplink, const char *interface)
{
    struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR };
    RdmaSocketConfig config = { .kind = RDMA_SOCKET_TAP,
                                .header_bytes = SWITCH_HEADER_BYTES };

    g_strlcpy(request.ifr_name, interface, IFNAMSIZ);
    config.fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (config.fd < 0 || ioctl(config.fd, TUNSETIFF, &request) ||
        ioctl(config.fd, TUNSETVNETHDRSZ, &(int){ SWITCH_HEADER_BYTES })) {
        char *error = g_strdup_printf(
            "cannot open the tap: %s; make it with 'sudo ip tuntap add %s mode "
            "tap user $USER'",
            g_strerror(errno), interface);

        if (config.fd >= 0) {
            close(config.fd);
        }
        return error;
    }
    /* Before Linux 6.2 this fails. An earlier user's offloads must then go. */
    config.takes_gso =
        !ioctl(config.fd, TUNSETOFFLOAD, TUN_F_CSUM | UDP_OFFLOADS);
    if (!config.takes_gso) {
        ioctl(config.fd, TUNSETOFFLOAD, 0);
    }
    return add_cable(uplink, &config) ? NULL : g_strdup("it has no port");
}

static char *use_tap(Uplink *uplink, Options *options)
{
    g_autofree char *interface = options_text(options, "ifname");

    if (!interface || !*interface || strlen(interface) >= IFNAMSIZ) {
        options_refuse(options, "a tap needs ifname=, of up to 15 characters");
    }
    return options_finish(options) ?: open_tap(uplink, interface ?: "");
}

/* The port may also be a service's name, as in QEMU. */
static void resolve(RdmaSocketAddress *address, const char *host,
                    const char *port, Options *options)
{
    struct addrinfo *found, hints = { .ai_socktype = SOCK_STREAM };
    int error;

    /* getaddrinfo would keep the low 16 bits, and take 0 for any port. */
    if (!g_ascii_isalpha(*port) &&
        !g_ascii_string_to_unsigned(port, 10, 1, UINT16_MAX, NULL, NULL)) {
        options_refuse(options, "addr.port=%s is not a port from 1 to %d", port,
                       UINT16_MAX);
        return;
    }
    error = getaddrinfo(host, port, &hints, &found);
    if (error) {
        options_refuse(options, "addr.%s=%s: %s",
                       error == EAI_SERVICE ? "port" : "host",
                       error == EAI_SERVICE ? port : host, gai_strerror(error));
        return;
    }
    address->len = found->ai_addrlen;
    memcpy(&address->storage, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
}

static char *use_stream(Uplink *uplink, Options *options)
{
    g_autofree char *type = options_text(options, "addr.type");
    g_autofree char *host = options_text(options, "addr.host");
    g_autofree char *port = options_text(options, "addr.port");
    bool listens = options_flag(options, "server");
    char *error;

    uplink->path = options_text(options, "addr.path");
    if (!g_strcmp0(type, "inet") && host && port && !uplink->path) {
        resolve(&uplink->address, host, port, options);
    } else if (g_strcmp0(type, "unix") || !uplink->path || host || port) {
        options_refuse(options, "give addr.type=unix,addr.path=PATH or "
                                "addr.type=inet,addr.host=HOST,addr.port=PORT");
    } else if (!*uplink->path) {
        options_refuse(options, "addr.path= is empty: name a socket");
    } else if (!rdma_address_of_path(uplink->path, &uplink->address)) {
        options_refuse(options, "the path is too long for a socket");
    }
    error = options_finish(options);
    if (error) {
        return error;
    }
    if (listens) {
        uplink->listener =
            rdma_listener_new(&uplink->address, accepted, uplink);
        return uplink->listener ?
                   NULL :
                   g_strdup_printf("cannot listen: %s", g_strerror(errno));
    }
    uplink->calls = true;
    call(uplink);
    return NULL;
}

Uplink *uplink_new(Switch *sw, const char *text, char **error)
{
    Options *options = options_parse(text, "type");
    g_autofree char *type = options_text(options, "type");
    Uplink *uplink = g_new0(Uplink, 1);

    uplink->sw = sw;
    uplink->name = g_strdup(text);
    if (!g_strcmp0(type, "tap")) {
        *error = use_tap(uplink, options);
    } else if (!g_strcmp0(type, "stream")) {
        *error = use_stream(uplink, options);
    } else {
        g_free(options_finish(options));
        *error = g_strdup("use tap,ifname=NAME or "
                          "stream,addr.type=unix,addr.path=PATH[,server=on]");
    }
    if (*error) {
        g_clear_pointer(&uplink, uplink_free);
    }
    return uplink;
}

void uplink_free(Uplink *uplink)
{
    g_queue_clear_full(&uplink->cables, cable_free);
    g_clear_pointer(&uplink->listener, rdma_listener_free);
    g_clear_handle_id(&uplink->retry, g_source_remove);
    g_free(uplink->path);
    g_free(uplink->name);
    g_free(uplink);
}

bool uplink_calls_by_tcp(const Uplink *uplink)
{
    return uplink->calls && !uplink->path;
}
