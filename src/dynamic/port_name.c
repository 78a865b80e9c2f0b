#include "dynamic/port_name.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "wireup/pmi/message.h"
#include "wireup/proof.h"

#define PREFIX "koine-"

/* The checksum comes first, and unused addresses are left out. */
struct encoding {
    uint16_t checksum;
    struct kn_port_address address;
} __attribute__((packed));

_Static_assert(sizeof PREFIX + 2 * sizeof(struct encoding) <= 256, "see port_name.h");

static uint16_t checksum_of(struct kn_port_address address)
{
    static const uint8_t no_key[KN_KEY_BYTES];
    return (uint16_t)kn_prove(no_key, &address, sizeof address).words[0];
}

void kn_port_name_write(const struct kn_port_address *address, char *name)
{
    const struct kn_proc_address *proc_address = &address->proc_address;
    struct encoding encoding = {checksum_of(*address), *address};
    size_t unused = KN_LENGTH(proc_address->addresses) - kn_proc_address_count(proc_address);
    kn_pmi_encode(&encoding, sizeof encoding - unused * sizeof *proc_address->addresses,
                  stpcpy(name, PREFIX));
}

int kn_port_name_read(const char *name, struct kn_port_address *address)
{
    static const char blanks[] = " \t\r\n";
    char word[MPI_MAX_PORT_NAME];
    name += strspn(name, blanks);
    snprintf(word, sizeof word, "%.*s", (int)strcspn(name, blanks), name);
    for (char *c = word; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    if (strncmp(word, PREFIX, strlen(PREFIX)) != 0)
        return kn_fail(MPI_ERR_PORT,
                       "port_name is '%.100s', which Koine's MPI_Open_port did not give", name);
    struct encoding encoding = {0};
    size_t bytes;
    if (!kn_pmi_decode(word + strlen(PREFIX), &encoding, sizeof encoding, &bytes) ||
        encoding.checksum != checksum_of(encoding.address) ||
        encoding.address.proc_address.identity.rank < 0)
        return kn_fail(MPI_ERR_PORT, "port_name has been cut short or mistyped");
    *address = encoding.address;
    return MPI_SUCCESS;
}
