/*
 * The adapter's interface: its link, MTU and GIDs, and who answers ARP.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "check.h"

/* What a default Ethernet interface gives, and the tests use. */
#define LEAST_MTU IBV_MTU_1024
#define ETHERNET_MTU 1500

/* Returns 0 if there is no such interface. */
static int mtu_of(const char *interface)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = { 0 };

    g_strlcpy(request.ifr_name, interface, sizeof(request.ifr_name));
    ioctl(fd, SIOCGIFMTU, &request);
    close(fd);
    return request.ifr_mtu;
}

/* A virtual function's physical function, or NULL. The caller frees it. */
static char *find_physical_function(const char *interface)
{
    g_autofree char *path =
        g_strdup_printf("/sys/class/net/%s/device/physfn/net", interface);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    const char *name;

    /* In switchdev mode, the representors are listed with it. */
    while (folder && (name = g_dir_read_name(folder))) {
        g_autofree char *file =
            g_build_filename(path, name, "phys_port_name", NULL);
        g_autofree char *role = NULL;

        if (!g_file_get_contents(file, &role, NULL, NULL) ||
            !strstr(role, "pf")) {
            return g_strdup(name);
        }
    }
    return NULL;
}

bool check_link(const RdmaHostPort *port)
{
    g_autofree char *interface = shell_word(port->interface);
    bool up = port->attr.state == IBV_PORT_ACTIVE;

    report_check("link", up ? CHECK_PASSED : CHECK_FAILED, "%s is %s",
                 port->interface, up ? "up" : "down");
    if (!up) {
        report_fix("ip link set %s up, and check its cable", interface);
    }
    return up;
}

bool check_mtu(const RdmaHostPort *port)
{
    g_autofree char *physical = find_physical_function(port->interface);
    g_autofree char *word = NULL;
    int mtu = mtu_of(port->interface);
    int rdma_mtu = 128 << port->attr.active_mtu;

    if (port->attr.active_mtu < LEAST_MTU) {
        word = shell_word(port->interface);
        report_check("mtu", CHECK_FAILED,
                     "%s has %d, so RDMA has %d; most programs ask for 1024",
                     port->interface, mtu, rdma_mtu);
        report_fix("ip link set %s mtu %d, or more", word, ETHERNET_MTU);
        return false;
    }
    if (physical && mtu_of(physical) < mtu) {
        word = shell_word(physical);
        report_check("mtu", CHECK_FAILED,
                     "%s has %d, but its physical function %s has only %d",
                     port->interface, mtu, physical, mtu_of(physical));
        report_fix("ip link set %s mtu %d", word, mtu);
    } else {
        report_check(
            "mtu", CHECK_PASSED,
            "%s has %d, so RDMA has %d; give guests and peers the same",
            port->interface, mtu, rdma_mtu);
    }
    return true;
}

/* Soft-RoCE cannot reach its own link-local address. */
static bool is_usable(const RdmaGid *gid)
{
    struct in6_addr address;

    memcpy(&address, gid, sizeof(address));
    return rdma_gid_is_unicast(gid) && !IN6_IS_ADDR_LINKLOCAL(&address);
}

bool check_gids(const RdmaHostPort *port, RdmaGid addresses[2])
{
    g_autofree char *interface = shell_word(port->interface);
    const RdmaGid *first[2] = { NULL, NULL };
    RdmaHostGids table;
    unsigned count = 0;

    rdma_host_port_read_gids(port, &table);
    for (int i = RDMA_HOST_GIDS - 1; i >= 0; i--) {
        if (is_usable(&table.gid[i])) {
            first[!rdma_gid_is_ipv4(&table.gid[i])] = &table.gid[i];
            count++;
        }
    }
    for (int i = 0; i < 2 && count; i++) {
        addresses[i] = *(first[i] ?: first[!i]);
    }
    if (table.full) {
        report_check("gids", CHECK_FAILED,
                     "the table's %d entries are all taken, so a new guest's "
                     "address would get none",
                     MIN(port->attr.gid_tbl_len, RDMA_HOST_GIDS));
        report_fix("remove addresses from %s, or use another virtual function",
                   port->interface);
    } else if (!count) {
        report_check("gids", CHECK_FAILED,
                     "%s has no address with a RoCEv2 GID, link-local ones "
                     "aside",
                     port->interface);
        report_fix("ip address add ADDRESS/LENGTH dev %s, on the guests' "
                   "subnet; if it has one, name the adapter's interface with "
                   "--interface",
                   interface);
    } else {
        report_check("gids", CHECK_PASSED,
                     "%s has %u for RoCEv2, and the table has room for more",
                     port->interface, count);
    }
    return count;
}

static bool has_ipv4(const struct ifaddrs *entry)
{
    return entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET &&
           entry->ifa_flags & IFF_UP;
}

static uint32_t ipv4_of(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)address)->sin_addr.s_addr;
}

static bool subnets_overlap(const struct ifaddrs *a, const struct ifaddrs *b)
{
    return !((ipv4_of(a->ifa_addr) ^ ipv4_of(b->ifa_addr)) &
             ipv4_of(a->ifa_netmask) & ipv4_of(b->ifa_netmask));
}

/* Takes the name. */
static void add_once(GPtrArray *names, char *name)
{
    if (!name ||
        g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL)) {
        g_free(name);
    } else {
        g_ptr_array_add(names, name);
    }
}

/* The interface, and then the host's others that hear its IPv4 network. */
static GPtrArray *find_ports_on_network(const char *interface)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    struct ifaddrs *all = NULL;

    g_ptr_array_add(names, g_strdup(interface));
    getifaddrs(&all);
    for (struct ifaddrs *each = all; each; each = each->ifa_next) {
        /* An address's label is its interface's name, and what follows ':'. */
        each->ifa_name[strcspn(each->ifa_name, ":")] = '\0';
    }
    for (const struct ifaddrs *own = all; own; own = own->ifa_next) {
        if (!has_ipv4(own) || !g_str_equal(own->ifa_name, interface)) {
            continue;
        }
        add_once(names, find_physical_function(interface));
        for (const struct ifaddrs *other = all; other;
             other = other->ifa_next) {
            if (has_ipv4(other) && subnets_overlap(own, other) &&
                !(other->ifa_flags & (IFF_LOOPBACK | IFF_NOARP))) {
                add_once(names, g_strdup(other->ifa_name));
            }
        }
    }
    g_clear_pointer(&all, freeifaddrs);
    return names;
}

static int64_t read_setting(const char *interface, const char *setting)
{
    g_autofree char *path =
        g_strdup_printf("/proc/sys/net/ipv4/conf/%s/%s", interface, setting);
    g_autofree char *text = NULL;

    g_file_get_contents(path, &text, NULL, NULL);
    return g_ascii_strtoll(text ?: "0", NULL, 10);
}

/* Linux takes the greater of the two. */
static int64_t in_effect(const char *interface, const char *setting)
{
    return MAX(read_setting(interface, setting), read_setting("all", setting));
}

/* sysctl writes a dot in an interface's name as a slash. */
static void add_to_fix(GString *fix, const char *interface, const char *setting)
{
    g_autofree char *name = g_strdelimit(g_strdup(interface), ".", '/');
    g_autofree char *text =
        g_strdup_printf("net.ipv4.conf.%s.%s", name, setting);
    g_autofree char *word = shell_word(text);

    g_string_append_printf(fix, " %s", word);
}

void check_arp(const RdmaHostPort *port)
{
    g_autoptr(GPtrArray) ports = find_ports_on_network(port->interface);
    g_autoptr(GString) fix = g_string_new(NULL);
    g_autofree char *others = NULL;
    bool alone = ports->len == 1;

    for (unsigned i = 0; i < ports->len && !alone; i++) {
        int64_t ignore = in_effect(ports->pdata[i], "arp_ignore");

        /* With 8 a port never answers, which suits all but the adapter's. */
        if (ignore != 1 && ignore != 2 && !(i && ignore == 8)) {
            add_to_fix(fix, ports->pdata[i], "arp_ignore=1");
        }
        if (in_effect(ports->pdata[i], "arp_announce") != 2) {
            add_to_fix(fix, ports->pdata[i], "arp_announce=2");
        }
    }
    g_ptr_array_add(ports, NULL);
    others = g_strjoinv(", ", (char **)ports->pdata + 1);
    if (fix->len) {
        report_check("arp", CHECK_FAILED,
                     "%s shares its network with %s, so peers may send a "
                     "guest's packets to the wrong port",
                     port->interface, others);
        report_fix("sysctl%s", fix->str);
    } else if (read_setting("all", "arp_ignore")) {
        report_check("arp", CHECK_WARNING,
                     "arp_ignore is set on all interfaces, so the host does "
                     "not answer a guest on a routed tap");
        report_fix("set it on each port instead, and sysctl "
                   "net.ipv4.conf.all.arp_ignore=0");
    } else if (alone) {
        report_check("arp", CHECK_PASSED, "no other port is on %s's subnets",
                     port->interface);
    } else {
        report_check("arp", CHECK_PASSED, "%s and %s each answer for their own",
                     port->interface, others);
    }
}
