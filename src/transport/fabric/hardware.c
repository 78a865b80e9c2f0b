#include "transport/fabric/hardware.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"

enum { RNIC = 4, SLINGSHOT_GIGABITS = 200 };

const char *kn_network_name(enum kn_network network)
{
    static const char *const names[] = {
        [KN_NETWORK_OTHER] = "other",         [KN_NETWORK_INFINIBAND] = "InfiniBand",
        [KN_NETWORK_ROCE] = "RoCE",           [KN_NETWORK_IWARP] = "iWARP",
        [KN_NETWORK_OMNI_PATH] = "Omni-Path", [KN_NETWORK_EFA] = "EFA",
        [KN_NETWORK_SLINGSHOT] = "Slingshot",
    };
    return names[network];
}

static void name_device(struct kn_port *port, const char *device)
{
    snprintf(port->device, sizeof port->device, "%s", basename(device));
    char path[PATH_MAX], target[PATH_MAX] = "";
    snprintf(path, sizeof path, "%.4000s/device/driver", device);
    if (readlink(path, target, sizeof target - 1) > 0)
        snprintf(port->driver, sizeof port->driver, "%s", basename(target));
    struct kn_first_line type = kn_first_line("%s/hca_type", device);
    port->model = strncmp(type.text, "MT", 2) == 0 ? strtoul(type.text + 2, NULL, 10) : 0;
}

/* The first half of a GID such as fe80:0000:0000:0000:0002:c903:00f1:2a41. */
static uint64_t prefix_of(char *gid)
{
    uint64_t prefix = 0;
    for (int i = 0; i < 4; i++)
        prefix = prefix << 16 | strtoul(gid + (*gid == ':'), &gid, 16);
    return prefix;
}

/* Each IP address of the interface has a GID; unused entries read as zeros, or not at all. */
static bool has_routable_gid(const char *folder)
{
    for (int i = 0;; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.4000s/gids/%d", folder, i);
        if (access(path, F_OK) != 0)
            return false;
        struct kn_first_line gid = kn_first_line("%s", path);
        if (gid.text[strspn(gid.text, "0:")] && strncmp(gid.text, "fe80", 4) != 0)
            return true;
    }
}

static enum kn_network network_of(const char *driver, const char *device, const char *folder)
{
    /* Omni-Path calls its link layer InfiniBand. */
    if (strcmp(driver, "hfi1") == 0)
        return KN_NETWORK_OMNI_PATH;
    if (strcmp(driver, "efa") == 0)
        return KN_NETWORK_EFA;
    /* rxe and siw emulate a NIC on a parent interface. */
    if (!*driver || *kn_first_line("%s/parent", device).text)
        return KN_NETWORK_OTHER;
    long type = strtol(kn_first_line("%s/node_type", device).text, NULL, 10);
    if (type >= RNIC)
        return type == RNIC ? KN_NETWORK_IWARP : KN_NETWORK_OTHER;
    bool is_ethernet = strcmp(kn_first_line("%s/link_layer", folder).text, "Ethernet") == 0;
    return is_ethernet ? KN_NETWORK_ROCE : KN_NETWORK_INFINIBAND;
}

/* `folder` is DEVICE/ports/N. */
static void read_verbs_port(struct kn_port *port, const char *folder, const char *device)
{
    port->number = (int)strtol(basename(folder), NULL, 10);
    port->network = network_of(port->driver, device, folder);
    /* "4: ACTIVE" and "100 Gb/sec (4X EDR)" */
    struct kn_first_line state = kn_first_line("%s/state", folder);
    snprintf(port->state, sizeof port->state, "%.23s",
             state.text + strspn(state.text, "0123456789: "));
    port->is_up = strcmp(port->state, "ACTIVE") == 0;
    port->gigabits = strtoul(kn_first_line("%s/rate", folder).text, NULL, 10);
    if (port->network == KN_NETWORK_INFINIBAND || port->network == KN_NETWORK_OMNI_PATH)
        port->subnet = prefix_of(kn_first_line("%s/gids/0", folder).text);
    if (port->network == KN_NETWORK_ROCE && port->is_up && !has_routable_gid(folder)) {
        port->is_up = false;
        snprintf(port->state, sizeof port->state, "without an IP address");
    }
}

static glob_t find_paths(const char *folder, const char *below)
{
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%.4000s/%s", folder, below);
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT | GLOB_NOESCAPE, NULL, &found);
    return found;
}

static struct kn_port *add_port(struct kn_hardware *hardware, const char *device)
{
    struct kn_port *port = &hardware->ports[hardware->count++];
    name_device(port, device);
    return port;
}

static void find_verbs_ports(struct kn_hardware *hardware, const char *root)
{
    glob_t found = find_paths(root, "class/infiniband/*/ports/*");
    for (size_t i = 0; i < found.gl_pathc && hardware->count < KN_MOST_PORTS; i++) {
        const char *folder = found.gl_pathv[i];
        char device[PATH_MAX];
        snprintf(device, sizeof device, "%.*s",
                 (int)(strrchr(folder, '/') - folder - strlen("/ports")), folder);
        read_verbs_port(add_port(hardware, device), folder, device);
    }
    globfree(&found);
}

/* The state is the Ethernet interface's. In a container that has the NIC but not its interface, it
 * is left to the provider to find the port down. */
static void read_slingshot_port(struct kn_port *port, const char *device)
{
    port->number = 1;
    port->network = KN_NETWORK_SLINGSHOT;
    port->is_up = true;
    port->gigabits = SLINGSHOT_GIGABITS;
    glob_t interfaces = find_paths(device, "device/net/*");
    if (interfaces.gl_pathc) {
        const char *folder = interfaces.gl_pathv[0];
        port->is_up = strcmp(kn_first_line("%s/carrier", folder).text, "1") == 0;
        long megabits = strtol(kn_first_line("%s/speed", folder).text, NULL, 10);
        port->gigabits = KN_MAX(megabits, 0) / 1000;
    }
    globfree(&interfaces);
    snprintf(port->state, sizeof port->state, "%s", port->is_up ? "ACTIVE" : "DOWN");
}

static void find_slingshot_ports(struct kn_hardware *hardware, const char *root)
{
    glob_t found = find_paths(root, "class/cxi/cxi*");
    for (size_t i = 0; i < found.gl_pathc && hardware->count < KN_MOST_PORTS; i++)
        read_slingshot_port(add_port(hardware, found.gl_pathv[i]), found.gl_pathv[i]);
    globfree(&found);
}

static int compare_ports(const void *one, const void *other)
{
    const struct kn_port *a = one, *b = other;
    if (a->is_up != b->is_up)
        return b->is_up - a->is_up;
    if (a->gigabits != b->gigabits)
        return a->gigabits > b->gigabits ? -1 : 1;
    return strverscmp(a->device, b->device) ?: a->number - b->number;
}

void kn_hardware_scan(const char *root, struct kn_hardware *hardware)
{
    memset(hardware, 0, sizeof *hardware);
    find_verbs_ports(hardware, root);
    find_slingshot_ports(hardware, root);
    qsort(hardware->ports, hardware->count, sizeof *hardware->ports, compare_ports);
}

bool kn_hardware_has(const struct kn_hardware *hardware, enum kn_network network)
{
    for (int i = 0; i < hardware->count; i++)
        if (hardware->ports[i].network == network)
            return true;
    return false;
}

static unsigned rating_of(const struct kn_port *port)
{
    /* ConnectX-8, -7, -6, -4 and -3; each rating holds up to the next model. */
    static const unsigned ratings[][2] = {
        {4131, 800}, {4129, 400}, {4123, 200}, {4115, 100}, {4099, 56}};
    if (port->network != KN_NETWORK_INFINIBAND)
        return port->network == KN_NETWORK_SLINGSHOT ? SLINGSHOT_GIGABITS : 100;
    /* Higher numbers belong to older NICs, and to BlueField. */
    for (size_t i = 0; i < KN_LENGTH(ratings) && port->model < 5000; i++)
        if (port->model >= ratings[i][0])
            return ratings[i][1];
    return port->gigabits;
}

unsigned kn_port_loss(const struct kn_hardware *hardware, const struct kn_port *port)
{
    /* Many Ethernet NICs could do RDMA, and are not meant to. */
    if (port->is_up || port->network == KN_NETWORK_ROCE || port->network == KN_NETWORK_IWARP)
        return 0;
    for (const struct kn_port *other = hardware->ports; other < hardware->ports + hardware->count;
         other++)
        if (other->is_up && other->network == port->network && other->model == port->model &&
            strcmp(other->driver, port->driver) == 0)
            return 0;
    return KN_MAX(rating_of(port), 1U);
}
