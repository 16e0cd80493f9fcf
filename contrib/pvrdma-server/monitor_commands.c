/*
 * What each QMP command does. docs/server.md describes them.
 *
 * The main thread calls it. It takes device locks, one at a time.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "monitor_commands.h"

#include "hw/net/pvrdma/host/pvrdma_query.h"
#include "switch_links.h"
#include "vm.h"
#include "vm_lock.h"

static void *add(void *parent, const char *name, json_object *value)
{
    if (name) {
        json_object_object_add(parent, name, value);
    } else {
        json_object_array_add(parent, value);
    }
    return value;
}

static void *add_object(void *parent, const char *name)
{
    return add(parent, name, json_object_new_object());
}

static void *add_list(void *parent, const char *name)
{
    return add(parent, name, json_object_new_array());
}

static void add_text(void *parent, const char *name, const char *value)
{
    g_autofree char *valid = g_utf8_make_valid(value, -1);

    add(parent, name, json_object_new_string(valid));
}

static void add_number(void *parent, const char *name, uint64_t value)
{
    add(parent, name, json_object_new_uint64(value));
}

static void add_flag(void *parent, const char *name, bool value)
{
    add(parent, name, json_object_new_boolean(value));
}

static const PvrdmaWriter writer = { add_object, add_list, add_text, add_number,
                                     add_flag };

typedef char *Command(Server *server, Options *arguments,
                      MonitorAnswer *answer);

/* A VM that is being removed may have no device any more. */
static bool is_present(const Vm *vm)
{
    return vm && !vm->stop_timer;
}

/* Finishes the arguments. On failure, sets *error. */
static Vm *named_vm(Server *server, Options *arguments, const char *key,
                    MonitorAnswer *answer, char **error)
{
    g_autofree char *name = options_text(arguments, key);
    Vm *vm = name ? vm_find(server, name) : NULL;

    if (!name) {
        options_refuse(arguments, "give a VM's name, as %s=", key);
    } else if (!is_present(vm)) {
        answer->error_class = "DeviceNotFound";
        options_refuse(arguments, "there is no VM called '%s'", name);
    }
    *error = options_finish(arguments);
    return *error ? NULL : vm;
}

static char *query_rdma(Server *server, Options *arguments,
                        MonitorAnswer *answer)
{
    bool with_qps = !g_hash_table_contains(arguments->values, "qps");
    char *error;

    with_qps |= options_flag(arguments, "qps");
    error = options_finish(arguments);
    if (error) {
        return error;
    }
    answer->result = json_object_new_array();
    for (unsigned i = 0; i < server->vms->len; i++) {
        Vm *vm = server->vms->pdata[i];
        g_autofree char *path =
            g_strconcat(VM_PATH_PREFIX, vm->config->name, NULL);

        if (is_present(vm)) {
            void *info = add_object(answer->result, NULL);

            add_text(info, "path", path);
            add_text(info, "id", vm->config->name);
            vm_lock(vm);
            pvrdma_query(vm->pv, &vm->config->props, with_qps, &writer, info);
            vm_unlock(vm);
        }
    }
    return NULL;
}

static void add_stat(const char *name, uint64_t value, void *stats)
{
    add_number(stats, name, value);
}

static char *qom_get(Server *server, Options *arguments, MonitorAnswer *answer)
{
    g_autofree char *property = options_text(arguments, "property");
    char *error;
    Vm *vm;

    if (g_strcmp0(property, "stats")) {
        options_refuse(arguments, "the only property here is \"stats\"");
    }
    vm = named_vm(server, arguments, "path", answer, &error);
    if (vm) {
        answer->result = json_object_new_object();
        vm_lock(vm);
        pvrdma_foreach_stat(vm->pv, add_stat, answer->result);
        vm_unlock(vm);
    }
    return error;
}

static char *human_command(Server *server, Options *arguments,
                           MonitorAnswer *answer)
{
    g_autofree char *line = options_text(arguments, "command-line");
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *valid = NULL;
    char *error;

    if (g_strcmp0(line, "info rdma")) {
        options_refuse(arguments, "the only command here is \"info rdma\"");
    }
    error = options_finish(arguments);
    if (error) {
        return error;
    }
    for (unsigned i = 0; i < server->vms->len; i++) {
        Vm *vm = server->vms->pdata[i];

        if (is_present(vm)) {
            g_string_append(text, vm->config->name);
            vm_lock(vm);
            pvrdma_print(vm->pv, &vm->config->props, text);
            vm_unlock(vm);
        }
    }
    valid = g_utf8_make_valid(text->len ? text->str : "No RDMA devices\n", -1);
    answer->result = json_object_new_string(valid);
    return NULL;
}

/* The device judges the rest of the arguments. */
static char *inject(Server *server, Options *arguments, MonitorAnswer *answer)
{
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
    void *key, *value;
    GHashTableIter iter;
    uint32_t rule = 0;
    char *error;
    Vm *vm;

    g_ptr_array_add(words, options_text(arguments, "fault") ?: g_strdup(""));
    g_hash_table_iter_init(&iter, arguments->values);
    while (g_hash_table_iter_next(&iter, &key, &value)) {
        if (!g_str_equal(key, "id")) {
            g_ptr_array_add(words, g_strconcat(key, "=", value, NULL));
            g_hash_table_iter_remove(&iter);
        }
    }
    g_ptr_array_add(words, NULL);
    vm = named_vm(server, arguments, "id", answer, &error);
    if (vm) {
        vm_lock(vm);
        rule = pvrdma_inject(vm->pv, (const char *const *)words->pdata, &error);
        vm_unlock(vm);
    }
    if (rule) {
        answer->result = json_object_new_object();
        add_number(answer->result, "rule", rule);
    }
    return error;
}

/* Finishes the arguments. Returns the VM `id`, or without one all. */
static GPtrArray *chosen_vms(Server *server, Options *arguments,
                             MonitorAnswer *answer, char **error)
{
    bool is_named = g_hash_table_contains(arguments->values, "id");
    Vm *named =
        is_named ? named_vm(server, arguments, "id", answer, error) : NULL;
    GPtrArray *vms = g_ptr_array_new();

    if (!is_named) {
        *error = options_finish(arguments);
    }
    for (unsigned i = 0; i < server->vms->len && !*error; i++) {
        Vm *vm = server->vms->pdata[i];

        if (is_present(vm) && (!named || vm == named)) {
            g_ptr_array_add(vms, vm);
        }
    }
    return vms;
}

static char *clear_faults(Server *server, Options *arguments,
                          MonitorAnswer *answer)
{
    uint32_t rule = options_number(arguments, "rule", 0, 1, UINT32_MAX);
    char *error;
    g_autoptr(GPtrArray) vms = chosen_vms(server, arguments, answer, &error);
    bool found = !rule;

    for (unsigned i = 0; i < vms->len; i++) {
        Vm *vm = vms->pdata[i];

        vm_lock(vm);
        found |= pvrdma_clear_faults(vm->pv, rule);
        vm_unlock(vm);
    }
    return error || found ?
               error :
               g_strdup_printf("there is no rule %u: see query-rdma-faults",
                               rule);
}

static char *query_faults(Server *server, Options *arguments,
                          MonitorAnswer *answer)
{
    char *error;
    g_autoptr(GPtrArray) vms = chosen_vms(server, arguments, answer, &error);

    answer->result = error ? NULL : json_object_new_array();
    for (unsigned i = 0; i < vms->len; i++) {
        Vm *vm = vms->pdata[i];
        g_autofree char *path =
            g_strconcat(VM_PATH_PREFIX, vm->config->name, NULL);

        vm_lock(vm);
        pvrdma_query_faults(vm->pv, path, vm->config->name, &writer,
                            answer->result);
        vm_unlock(vm);
    }
    return error;
}

static char *device_add(Server *server, Options *arguments,
                        MonitorAnswer *answer G_GNUC_UNUSED)
{
    g_autofree char *driver = options_text(arguments, "driver");
    VmConfig *config;
    char *error;

    if (driver && !g_str_equal(driver, "pvrdma")) {
        options_refuse(arguments, "the only driver here is pvrdma");
    }
    config = vm_config_new(arguments, &error);
    return config ? vm_add(server, config) : error;
}

static char *device_del(Server *server, Options *arguments,
                        MonitorAnswer *answer)
{
    char *error;
    Vm *vm = named_vm(server, arguments, "id", answer, &error);

    if (vm) {
        vm_remove(vm);
    }
    return error;
}

static void add_port(const SwitchPortSummary *port, void *list)
{
    void *info = add_object(list, NULL);

    add_text(info, "name", port->name);
    add_flag(info, "connected", port->connected);
    if (port->has_mac) {
        add_text(info, "mac", rdma_mac_text(port->mac).text);
    }
    add_number(info, "rx-frames", port->rx_frames);
    add_number(info, "rx-refused", port->rx_refused);
    add_number(info, "tx-frames", port->tx_frames);
    add_number(info, "tx-drop-full", port->tx_drop_full);
    add_number(info, "tx-drop-impaired", port->tx_drop_impaired);
}

static char *query_switch(Server *server, Options *arguments,
                          MonitorAnswer *answer)
{
    char *error = options_finish(arguments);

    if (!error) {
        answer->result = json_object_new_object();
        switch_foreach_port(server->sw, add_port,
                            add_list(answer->result, "ports"));
        add_number(answer->result, "capture-drops", server->sw->capture_drops);
    }
    return error;
}

static char *set_link(Server *server, Options *arguments,
                      MonitorAnswer *answer G_GNUC_UNUSED)
{
    return switch_set_link(server->sw, arguments);
}

static char *quit(Server *server, Options *arguments,
                  MonitorAnswer *answer G_GNUC_UNUSED)
{
    char *error = options_finish(arguments);

    server->quitting |= !error;
    return error;
}

static Command query_commands;

static const struct {
    const char *name;
    Command *run;
} commands[] = {
    { "device_add", device_add },
    { "device_del", device_del },
    { "human-monitor-command", human_command },
    { "qom-get", qom_get },
    { "query-commands", query_commands },
    { "query-rdma", query_rdma },
    { "query-rdma-faults", query_faults },
    { "query-switch", query_switch },
    { "quit", quit },
    { "rdma-clear-faults", clear_faults },
    { "rdma-inject", inject },
    { "switch-set-link", set_link },
};

static char *query_commands(Server *server G_GNUC_UNUSED, Options *arguments,
                            MonitorAnswer *answer)
{
    char *error = options_finish(arguments);

    if (!error) {
        answer->result = json_object_new_array();
        for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
            add_text(add_object(answer->result, NULL), "name",
                     commands[i].name);
        }
    }
    return error;
}

char *monitor_run(Server *server, const char *command, Options *arguments,
                  MonitorAnswer *answer)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (g_str_equal(command, commands[i].name)) {
            return commands[i].run(server, arguments, answer);
        }
    }
    g_free(options_finish(arguments));
    answer->error_class = "CommandNotFound";
    return g_strdup_printf(
        "the command %s has not been found: see query-commands", command);
}
