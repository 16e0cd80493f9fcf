/*
 * DIR/NAME.args: all that a stock QEMU needs for a VM's device, with guards
 * against what its vfio-user client gets wrong.
 *
 * The main thread calls it, and so does the writer's process, which does not
 * trust the server. It takes no lock.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu_args.h"

#include <json.h>
#include <sys/un.h>

/*
 * A later reply ends the device for good. But if the server dies with a request
 * pending, QEMU freezes for this long.
 */
#define REPLY_TIMEOUT_MS (10 * 60 * 1000)
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-"

typedef struct Device {
    char name[NAME_MAX];
    uint8_t mac[RDMA_MAC_BYTES];
    uint8_t slot;
    pid_t server;
    int server_folder;
} Device;

/*
 * As a JSON string. If a socket's address or JSON cannot hold the absolute
 * path, QEMU goes through the server's descriptor.
 */
static char *socket_path(const char *folder, const Device *device,
                         const char *suffix)
{
    g_autofree char *absolute = realpath(folder, NULL);
    g_autofree char *path =
        g_strconcat(absolute, "/", device->name, suffix, NULL);
    json_object *string;
    char *quoted;

    if (!path ||
        strlen(path) >= G_SIZEOF_MEMBER(struct sockaddr_un, sun_path) ||
        !g_utf8_validate(path, -1, NULL)) {
        g_free(path);
        path = g_strdup_printf("/proc/%d/fd/%d/%s%s", device->server,
                               device->server_folder, device->name, suffix);
    }
    string = json_object_new_string(path);
    quoted = g_strdup(
        json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE));
    json_object_put(string);
    return quoted;
}

static char *arguments_of(const char *folder, const Device *device)
{
    g_autofree char *net = socket_path(folder, device, ".net");
    g_autofree char *rdma = socket_path(folder, device, ".rdma");
    const char *name = device->name;
    GString *lines = g_string_new(NULL);

    g_string_append_printf(lines,
                           "-netdev\n"
                           "{\"type\":\"stream\",\"id\":\"net-%s\","
                           "\"addr\":{\"type\":\"unix\",\"path\":%s}}\n",
                           name, net);
    /* Unplugging would abort QEMU, and pcie.0 allows none. */
    g_string_append_printf(lines,
                           "-device\nvmxnet3,netdev=net-%s,mac=%s,bus=pcie.0,"
                           "addr=%x.0,multifunction=on\n",
                           name, rdma_mac_text(device->mac).text, device->slot);
    g_string_append_printf(lines,
                           "-device\n"
                           "{\"driver\":\"vfio-user-pci\",\"id\":\"rdma-%s\","
                           "\"bus\":\"pcie.0\",\"addr\":\"%x.1\","
                           "\"x-msg-timeout\":%d,"
                           "\"socket\":{\"type\":\"unix\",\"path\":%s}}\n",
                           name, device->slot, REPLY_TIMEOUT_MS, rdma);
    /*
     * QEMU would migrate or snapshot the VM without the device. An ivshmem
     * peer, for which guests have no driver, makes QEMU refuse both.
     */
    g_string_append_printf(
        lines,
        "-object\nmemory-backend-ram,id=no-migration-%s,size=64K\n"
        "-device\nivshmem-plain,memdev=no-migration-%s,master=off,bus=pcie.0,"
        "addr=%x.2\n",
        name, name, device->slot);
    /* Waking from S3 resets the device, and the driver has no resume. */
    g_string_append(lines, "-global\nICH9-LPC.disable_s3=1\n");
    return g_string_free(lines, false);
}

/* Returns NULL, or a message that the caller frees. */
static char *write_file(const char *folder, Device *device)
{
    g_autofree char *path = NULL, *text = NULL;
    g_autoptr(GError) error = NULL;

    device->name[sizeof(device->name) - 1] = '\0';
    if (device->name[strspn(device->name, NAME_CHARACTERS)]) {
        return g_strdup("a VM's name cannot be a path");
    }
    path = g_strconcat(folder, "/", device->name, ".args", NULL);
    text = arguments_of(folder, device);
    return g_file_set_contents(path, text, -1, &error) ?
               NULL :
               g_strdup(error->message);
}

int qemu_args_start_writer(const char *folder)
{
    Device device;
    int ends[2];
    pid_t child;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ||
        (child = fork()) < 0) {
        return -1;
    }
    if (child) {
        close(ends[1]);
        return ends[0];
    }
    close(ends[0]);
    while (recv(ends[1], &device, sizeof(device), 0) == sizeof(device)) {
        g_autofree char *error = write_file(folder, &device);
        const char *answer = error ?: "";

        send(ends[1], answer, strlen(answer) + 1, 0);
    }
    _exit(EXIT_SUCCESS);
}

char *qemu_args_write(const Server *server, const VmConfig *config)
{
    Device device = { .slot = config->slot,
                      .server = getpid(),
                      .server_folder = server->folder };
    char answer[PATH_MAX] = "";

    g_strlcpy(device.name, config->name, sizeof(device.name));
    memcpy(device.mac, config->mac, sizeof(device.mac));
    if (send(server->args_writer, &device, sizeof(device), 0) < 0 ||
        recv(server->args_writer, answer, sizeof(answer) - 1, 0) <= 0) {
        return g_strdup("the process that writes the .args files has ended");
    }
    return *answer ? g_strdup(answer) : NULL;
}

void qemu_args_remove(const Server *server, const VmConfig *config)
{
    g_autofree char *name = g_strconcat(config->name, ".args", NULL);

    unlinkat(server->folder, name, 0);
}
