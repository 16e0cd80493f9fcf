/*
 * A VM's port on the switch: its NIC's socket, and its device's.
 *
 * The server cannot see the vmxnet3. So the port is up while the NIC's socket
 * is connected, and only the NIC's frames can show a wrong MAC or MTU.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "vm_net.h"

#include <errno.h>

#include "hw/rdma/roce/roce_ethernet.h"
#include "folder.h"
#include "log.h"
#include "vm_lock.h"

/* Room for several GSO frames, if the host allows so much. */
#define SOCKET_BYTES (1 << 20)

static void set_up(Vm *vm, bool up)
{
    vm_lock(vm);
    vm->link.up = up;
    pvrdma_link_changed(vm->pv, true);
    vm_unlock(vm);
}

void vm_net_follow_switch(Vm *vm)
{
    if (vm->port) {
        vm_lock(vm);
        vm->link.frames_only = vm->server->frames_only;
        pvrdma_link_changed(vm->pv, false);
        vm_unlock(vm);
    }
}

static void check_frame(Vm *vm, const uint8_t *frame, size_t len)
{
    const VmConfig *config = vm->config;
    const uint8_t *source = frame + RDMA_MAC_BYTES;
    size_t header = roce_network_offset(frame, len);

    if (!vm->warned_of_mac &&
        memcmp(source, config->mac, RDMA_MAC_BYTES) != 0) {
        vm->warned_of_mac = true;
        log_message(
            config->name,
            "it sends from %s, but its device has %s: unless that is a "
            "macvlan or a bridge in the guest, give its vmxnet3 and its "
            "--vm the same mac=",
            rdma_mac_text(source).text, rdma_mac_text(config->mac).text);
    }
    if (!vm->warned_of_mtu && header && len - header > config->mtu) {
        vm->warned_of_mtu = true;
        log_message(
            config->name,
            "it sends a packet of %zu bytes, but its device has an MTU of "
            "%u: give its --vm the guest's own, with mtu=",
            len - header, config->mtu);
    }
}

static void received(void *opaque, const uint8_t *frame, size_t len)
{
    Vm *vm = opaque;

    check_frame(vm, frame, len);
    if (vm->attached) {
        bool shared = vm_share(vm);

        pvrdma_port_transmit(vm->pv, &(struct iovec){ (void *)frame, len }, 1,
                             0);
        vm_unshare(vm, shared);
    }
}

static void ended(void *opaque)
{
    Vm *vm = opaque;

    set_up(vm, false);
    if (!RDMA_TAKE(vm->qemu_came)) {
        log_message(vm->config->name,
                    "a QEMU has left without connecting to %s.rdma: that needs "
                    "-device vfio-user-pci, in QEMU 10.1.1 or later",
                    vm->config->name);
    }
}

static void accepted(void *opaque, int fd)
{
    Vm *vm = opaque;
    int old = switch_port_cable(vm->port);

    if (old >= 0 && !rdma_peer_has_closed(old)) {
        log_message(vm->config->name, "a second netdev is refused: give each "
                                      "QEMU its own --vm");
        close(fd);
        return;
    }
    if (old >= 0) {
        switch_port_end(vm->port);
    }
    vm->warned_of_mac = vm->warned_of_mtu = false;
    set_up(vm, switch_port_connect(
                   vm->port, &(RdmaSocketConfig){ .kind = RDMA_SOCKET_STREAM,
                                                  .fd = fd }));
}

bool vm_net_pass_frame(void *host, const uint8_t *packet, size_t len)
{
    uint8_t header[SWITCH_HEADER_BYTES] = { [SWITCH_GIVEN_BACK] = true };

    return packet &&
           writev(((Vm *)host)->device_socket,
                  (struct iovec[]){ { header, sizeof(header) },
                                    { (void *)(packet + sizeof(header)),
                                      len - sizeof(header) } },
                  2) > 0;
}

/*
 * The device treats its socket as a tap with offloads, so neither end waits for
 * the other.
 */
static bool wire_device(Vm *vm)
{
    RdmaSocketConfig config = { .kind = RDMA_SOCKET_TAP,
                                .header_bytes = SWITCH_HEADER_BYTES,
                                .takes_gso = true };
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0,
                   ends)) {
        return false;
    }
    for (int i = 0; i < 2; i++) {
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){ SOCKET_BYTES },
                   sizeof(int));
    }
    config.fd = vm->device_socket = ends[0];
    vm_lock(vm);
    vm->attached = pvrdma_port_attach(vm->pv, &config);
    vm_unlock(vm);
    config.fd = ends[1];
    return switch_port_add_device(vm->port, &config) && vm->attached;
}

char *vm_net_init(Vm *vm)
{
    static const SwitchPortOps ops = { received, ended };
    g_autofree char *name = g_strconcat(vm->config->name, ".net", NULL);
    char *error = NULL;

    vm->port = switch_port_new(vm->server->sw, vm->config->name,
                               vm->config->mac, &ops, vm);
    if (!vm->port) {
        return g_strdup_printf("the switch has %d ports already",
                               SWITCH_MAX_PORTS);
    }
    if (!vm->config->props.verbs.device && !wire_device(vm)) {
        return g_strdup_printf("cannot join the switch: %s", g_strerror(errno));
    }
    vm->cable_listener = folder_listen(vm->server, name, accepted, vm, &error);
    return error;
}

void vm_net_destroy(Vm *vm)
{
    g_clear_pointer(&vm->cable_listener, rdma_listener_free);
    if (vm->pv) {
        set_up(vm, false);
    }
    g_clear_pointer(&vm->port, switch_port_free);
}
