/* SPDX-License-Identifier: GPL-2.0-or-later */

NotifierList vmxnet3_change_notifiers;
NotifierList vmxnet3_offload_notifiers;
NotifierList vmxnet3_unplug_notifiers;

static bool vmxnet3_mac_needed(void *opaque)
{
    VMXNET3State *s = opaque;

    return memcmp(&s->conf.macaddr, &s->perm_mac, sizeof(s->perm_mac)) != 0;
}

const VMStateDescription vmstate_vmxnet3_mac = {
    .name = "vmxnet3/mac",
    .version_id = 1,
    .minimum_version_id = 1,
    .needed = vmxnet3_mac_needed,
    .fields = (const VMStateField[]) {
        VMSTATE_MACADDR(conf.macaddr, VMXNET3State),
        VMSTATE_END_OF_LIST()
    }
};

int vmxnet3_post_load_with_link(void *opaque, int version_id)
{
    VMXNET3State *s = opaque;

    if (!(s->link_status_and_speed & VMXNET3_LINK_STATUS_UP)) {
        qemu_get_queue(s->nic)->link_down = true;
        notifier_list_notify(&vmxnet3_change_notifiers, s);
    }
    return vmxnet3_post_load(opaque, version_id);
}
