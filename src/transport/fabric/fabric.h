/* A fabric is a transport through a network library. This folder holds what the libraries have in
 * common: order, pieces, room, windows and closing. A driver (../ucx, ../ofi) turns each step into
 * its library's calls. */
#pragma once

#include "base/map.h"
#include "transport/fabric/flight.h"
#include "transport/fabric/hardware.h"
#include "transport/probe_result.h"

/* What a driver is asked to open. */
struct kn_fabric_hints {
    /* The ports that are up and of the driver's networks. */
    struct kn_hardware hardware;
    /* By KOINE_TRANSPORTS: then any device will do, and software too. */
    bool is_demanded;
    /* Whether it must reach other nodes. */
    bool spans_nodes;
    /* In the job, and on this node; and which of those this is. */
    int ranks, local_ranks, local_rank;
    /* The same in all its ranks. */
    uint64_t job_name;
    /* The rating of the fastest port of these networks that is down, or 0. Opening sets it. */
    unsigned idle_gigabits;
};

/* What became of an operation: it will land; it may be tried again after a poll; or its memory
 * cannot be registered. */
enum kn_takeoff { KN_TAKEN, KN_NO_ROOM, KN_UNREGISTERED };

/* A driver's description of a loan, which the borrower's driver gets with the frame. */
struct kn_ticket {
    uint64_t address, key, bytes;
};

/* Memory that other processes may access. */
struct kn_exposure {
    struct kn_fabric *fabric;
    void *base, *registration;
    /* What they need for that, allocated: its base, its address, and the driver's key. */
    char *key;
    size_t key_bytes;
};

/* Another process's exposure. */
struct kn_remote {
    struct kn_fabric_link *link;
    /* Where it begins in its process, and what the library calls that. */
    uint64_t base, address;
    union {
        void *handle;
        uint64_t key;
    };
};

enum kn_atomic { KN_ATOMIC_ADD, KN_ATOMIC_SWAP, KN_ATOMIC_COMPARE_SWAP };

/* An atomic operation's flight has this in its buffer. A word of 4 bytes begins its field. */
struct kn_atomic_words {
    uint64_t operand, expected, result;
};

struct kn_driver {
    /* NAME=value, up to a NULL: in force while it loads and opens, unless NAME is already set. */
    const char *const *(*environment)(const struct kn_fabric_hints *wish);
    /* Whether a loan is over when the borrower says so, and not when the library does. */
    bool needs_returns;

    /* Finds the functions, and gives the version; false if it is not that library. */
    bool (*bind)(void *library, struct kn_probe_result *verdict);
    /* Fills in the verdict, and the fabric's first fields. close() follows even a failure. */
    bool (*open)(const struct kn_fabric_hints *wish, struct kn_probe_result *verdict);
    void (*connect)(struct kn_fabric_link *link, const void *address);
    /* Optional. The flight lands once all that was sent has left. */
    void (*disconnect)(struct kn_flight *flight);
    void (*close)(void);
    /* As in struct kn_transport. */
    bool (*poll)(void);
    int (*prepare_sleep)(int64_t *timeout);

    /* Each of these starts a flight, which may land before it returns. */
    /* Sends that many bytes of the flight's buffer. */
    enum kn_takeoff (*send)(struct kn_flight *flight, size_t bytes);
    /* Sends the frame in the buffer, with a ticket for the memory. */
    enum kn_takeoff (*lend)(struct kn_flight *flight, void *from, size_t bytes);
    enum kn_takeoff (*borrow)(struct kn_flight *flight, const struct kn_ticket *ticket, void *to);
    /* Optional, and starts no flight: the ticket will not be used. */
    void (*refuse)(const struct kn_ticket *ticket);
    enum kn_takeoff (*transfer)(struct kn_flight *flight, const struct kn_remote *remote,
                                bool is_put, size_t offset, void *local, size_t bytes);
    enum kn_takeoff (*atomic)(struct kn_flight *flight, const struct kn_remote *remote,
                              enum kn_atomic atomic, size_t offset, size_t bytes);
    /* Lands once earlier puts are in the target's memory. NULL if they are when they land. */
    void (*confirm)(struct kn_flight *flight);

    bool (*expose)(struct kn_exposure *exposure, size_t bytes);
    void (*conceal)(void *registration);
    void (*unpack_key)(struct kn_remote *remote, const void *key);
    /* Optional. */
    void (*forget_key)(struct kn_remote *remote);
};

struct kn_fabric {
    /* It has no open(); see kn_fabric_open(). */
    struct kn_transport transport;
    /* The library's name for people, its file, and the setting that names other files. */
    const char *title, *file;
    int setting;
    /* Bits, by enum kn_network. */
    unsigned networks;
    /* NULL in a build without the library's headers. */
    const struct kn_driver *driver;

    /* Allocated. */
    void *address;
    size_t address_bytes;
    /* Two processes can talk only if they have the same protocol, and a dialect in common. */
    uint32_t protocol;
    uint8_t dialects;
    /* Bits, by place in the wish: ports that the library does not drive. */
    uint64_t unused_ports;
    bool has_windows, has_atomics;

    bool is_open;
    size_t exposures;
    /* By process number, and all in a row. */
    struct kn_map links;
    struct kn_list all_links;
};

enum { KN_FABRICS = 2 };

/* Of two that are equally fast, the first is used. */
extern struct kn_fabric *const kn_fabrics[KN_FABRICS];
extern struct kn_fabric kn_fabric_ucx, kn_fabric_ofi;
extern const struct kn_driver kn_driver_ucx, kn_driver_ofi;

/* Opens it if the wish's hardware, which is all of the machine's, or the user calls for it. It
 * narrows the wish to its own ports. */
bool kn_fabric_open(struct kn_fabric *fabric, struct kn_fabric_hints *wish,
                    struct kn_probe_result *verdict);

/* For drivers. Sets the outcome and the mend, and is false, like the kn_decline() that gave why. */
bool kn_fabric_decline(struct kn_probe_result *verdict, enum kn_outcome outcome,
                       const char *remedy);
#define KN_FABRIC_DECLINE(verdict, outcome, remedy, ...)                                           \
    (kn_decline(&(verdict)->why, __VA_ARGS__), kn_fabric_decline(verdict, outcome, remedy))

/* Adds to a text that is a list separated by commas, as far as there is room. */
KN_PRINTF(3) void kn_text_append(char *list, size_t room, const char *format, ...);

/* Both take a copy. */
void kn_fabric_set_address(struct kn_fabric *fabric, const void *address, size_t bytes);
void kn_exposure_set_key(struct kn_exposure *exposure, uint64_t address, const void *key,
                         size_t bytes);
