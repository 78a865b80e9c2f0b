/* A fabric is a transport through a network library. This folder holds what the libraries have in
 * common: order, pieces, flow control, endpoints, windows and closing. A driver (../ucx, ../ofi)
 * turns each step into its library's calls. */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "transport/candidate.h"
#include "transport/fabric/hardware.h"
#include "transport/fabric/process_state.h"
#include "transport/fabric/work_request.h"

/* What a driver is asked to open. */
struct kn_fabric_hints {
    /* The ports that are up and of the driver's networks. */
    struct kn_hardware hardware;
    /* By KOINE_TRANSPORTS: then any device will do, and software too. */
    bool is_demanded;
    /* See struct kn_probe. */
    bool is_late;
    /* Whether it must reach other nodes. */
    bool spans_nodes;
    /* Whether it must also join the ranks of this node, which otherwise have shared memory. */
    bool serves_own_node;
    /* Whether the library has been loaded afresh, to do without a stale setting. */
    bool ignores_settings;
    /* So many of the driver's choices have failed to open a worker; it is to take the next. */
    int failed_attempts;
    /* Whether the library may patch mmap() and the like, for its registration cache. */
    bool allows_memory_hooks;
    /* Whether Koine's own cache runs, and can stand in for those hooks. Opening sets it. */
    bool monitors_unmapping;
    /* Whether the program has shown that it uses CUDA, or KOINE_GPU_RDMA says so. Opening sets it.
     */
    bool expects_device_memory;
    /* In the job, and on this node; and which of those this is. */
    int ranks, local_ranks, local_rank;
    /* The same in all its ranks. */
    uint64_t job_name;
    /* The rating of the fastest port of these networks that is down, or 0. Opening sets it. */
    unsigned idle_gigabits;
};

enum { KN_MOST_RAILS = 8 };

/* A driver's description of a message in its sender's memory, which the receiver's driver gets. It
 * travels without the keys of rails that there are not. */
struct kn_remote_buffer {
    uint64_t bytes, address;
    /* Whether the library's own rendezvous moves it, and so all of it at once. */
    bool is_whole;
    uint64_t keys[KN_MOST_RAILS];
};

/* Where expose() leaves it. */
KN_INLINE struct kn_remote_buffer *kn_exposed_buffer(const struct kn_work_request *wr)
{
    return (struct kn_remote_buffer *)(wr->buffer + sizeof(struct kn_frame));
}

/* Memory that other processes may access. */
struct kn_memory_region {
    struct kn_fabric_state *state;
    void *base, *registration;
    /* What they need for that, allocated: its base, its address, and the driver's key. */
    char *key;
    size_t key_bytes;
};

/* Another process's memory region. */
struct kn_remote {
    struct kn_fabric_connection *conn;
    /* The driver's key, until the connection is open and it has been unpacked; then NULL. */
    const void *packed_key;
    /* Where it begins in its process, and what the library calls that. */
    uint64_t base, address;
    union {
        void *handle;
        uint64_t key;
    };
    /* See kn_remote_open(). */
    void (*on_failure)(struct kn_remote *remote, const char *text);
    struct kn_link link;
};

enum kn_atomic { KN_ATOMIC_ADD, KN_ATOMIC_SWAP, KN_ATOMIC_COMPARE_SWAP };

/* An atomic operation's work request has this in its buffer. A word of 4 bytes begins its field. */
struct kn_atomic_words {
    uint64_t operand, expected, result;
};

/* A context of the library for sending and receiving: a UCX worker, or a libfabric domain with its
 * libfabric endpoint and completion queue. Different ones may be used at the same time. */
struct kn_fabric_worker {
    struct kn_fabric *fabric;
    /* The endpoint that it was opened for. */
    int endpoint;
    /* The driver's own. */
    void *objects;
    int wait_fd;
    /* Allocated. */
    void *address;
    size_t address_bytes;

    struct kn_work_request_pool pool;
    struct kn_registration_cache *registrations;
    size_t regions;
    /* See device_memory.c. The second is as a rule the driver's. */
    struct kn_list device_registrations;
    bool (*poll)(struct kn_fabric_worker *worker);

    /* Whether several endpoints use it. See state.h. */
    bool is_shared;
    pthread_mutex_t mutex;
};

struct kn_driver {
    /* Sets the library's variables. It is called before the library loads, and after bind(). */
    void (*environment)(const struct kn_fabric_hints *hints, struct kn_process_state *process,
                        bool is_bound);
    /* Whether the library sends the frame of an RTS itself, and says when its message has been
     * read. Then send() must always have room. */
    bool answers_rts;
    /* Their owner is the worker. They get device memory only if the fabric has no problem with it.
     */
    struct kn_registration_calls registration;

    /* Finds the functions, and gives the version; false if it is not that library. */
    bool (*bind)(void *library, struct kn_probe_result *result);
    /* Fills in the result, and what the library decides of the fabric. close() follows even a
     * failure. */
    bool (*open)(const struct kn_fabric_hints *hints, struct kn_probe_result *result);
    void (*close)(void);
    /* Optional. Sets what only the first worker tells of the fabric. */
    void (*inspect_worker)(const struct kn_fabric_worker *worker);
    /* Sets the worker's objects and address. close_worker() follows even a failure, and says
     * whether the library has let go of the worker. It destroys the worker's registrations. */
    bool (*open_worker)(struct kn_fabric_worker *worker, struct kn_probe_result *result);
    bool (*close_worker)(struct kn_fabric_worker *worker);
    /* Optional. Registers buffers of work requests, until the worker closes. */
    bool (*add_buffers)(struct kn_fabric_worker *worker, void *base, size_t bytes,
                        void **descriptor);
    bool (*connect)(struct kn_fabric_connection *conn, const void *address,
                    struct kn_reason *problem);
    /* Optional. The work request completes once all that was sent has left. */
    void (*disconnect)(struct kn_work_request *wr);
    /* In a job that tolerates failures: ends the connection at once, with no part for the peer.
     * Each work request that lends memory must then complete soon, with or without an error. */
    void (*sever)(struct kn_fabric_connection *conn);
    /* Says whether anything happened. */
    bool (*poll)(struct kn_fabric_worker *worker);
    /* Returns a descriptor that turns readable when a frame arrives, or -1. If one has already, it
     * sets the time-out to 0. */
    int (*arm)(struct kn_fabric_worker *worker, int64_t *timeout);

    /* Sends a short frame at once, with no completion; or does nothing and returns false. */
    bool (*inject)(struct kn_fabric_connection *conn, const struct kn_frame *frame,
                   const void *from, size_t bytes);
    /* The remote buffer will not be read. False if there is no room. */
    bool (*refuse)(struct kn_fabric_worker *worker, const struct kn_remote_buffer *source);

    /* Each of these starts a work request, which may complete before it returns. */
    /* Both send the frame in the buffer, and a piece behind it. The first needs the data no longer
     * when it returns. The second has a registration if the fabric registers_locally. */
    enum kn_post_status (*send)(struct kn_work_request *wr, const struct kn_data *data,
                                size_t offset, size_t bytes);
    enum kn_post_status (*send_in_place)(struct kn_work_request *wr, const void *from, size_t bytes,
                                         const struct kn_registration *registration);
    /* Lets the peer read the memory. Unless the driver answers_rts, it fills in kn_exposed_buffer()
     * and sets wr->bytes to its length. If it posts nothing, it takes that completion off the
     * count. */
    enum kn_post_status (*expose)(struct kn_work_request *wr, const void *from, size_t bytes);
    enum kn_post_status (*read)(struct kn_work_request *wr, const struct kn_remote_buffer *source,
                                size_t offset, void *to, size_t bytes);
    enum kn_post_status (*transfer)(struct kn_work_request *wr, const struct kn_remote *remote,
                                    bool is_put, size_t offset, void *local, size_t bytes);
    enum kn_post_status (*atomic)(struct kn_work_request *wr, const struct kn_remote *remote,
                                  enum kn_atomic atomic, size_t offset, size_t bytes);
    /* Completes once earlier puts are in the target's memory, or have completed and are so. */
    enum kn_post_status (*confirm)(struct kn_work_request *wr, const struct kn_remote *remote);

    bool (*register_memory)(struct kn_fabric_worker *worker, struct kn_memory_region *region,
                            size_t bytes);
    void (*deregister)(void *registration);
    /* If it returns false, the connection has failed. */
    bool (*unpack_key)(struct kn_remote *remote, const void *key);
    /* Optional. */
    void (*forget_key)(struct kn_remote *remote);
};

struct kn_fabric {
    /* It has no open(); see kn_fabric_probe(). */
    struct kn_transport transport;
    /* The library's name for people, its file, and the setting that names other files. */
    const char *title, *file;
    int setting;
    /* Bits, by enum kn_network. */
    unsigned networks;
    /* Optional: another fabric, whose networks this one takes if that cannot. */
    const struct kn_fabric *backs_up;
    /* NULL in a build without the library's headers. */
    const struct kn_driver *driver;

    /* The driver sets these as it opens. */
    /* Two processes can talk only if they have the same protocol, and a subtransport in common. */
    uint32_t protocol;
    uint8_t subtransports;
    /* Bits, by place in the hints: ports that the library does not drive. */
    uint64_t unused_ports;
    bool has_windows, has_atomics, has_descriptors;
    /* Whether the NIC does those atomics, and not the target's processor. */
    bool offloads_atomics;
    /* The longest frame that the library sends in one piece, and the longest worth injecting. */
    unsigned frame_bytes, inject_bytes;
    /* Whether it has send_in_place(), and whether the memory of an operation must be registered. */
    bool sends_in_place, registers_locally;
    /* Whether another worker is worth asking for. */
    bool gives_more_workers;
    /* Why the library must not be given device memory, or NULL. */
    const char *device_memory_problem;

    /* Whether its library is missing, or cannot drive the NICs. */
    bool has_failed;
    bool is_open;
    /* By endpoint. Endpoint 0's lock guards the workers, of which several may be its own. */
    struct kn_fabric_state *_Atomic states[KN_MOST_ENDPOINTS];
    struct kn_fabric_worker *workers[KN_MOST_ENDPOINTS];
    /* By the GPU's number. See device_proof.c. */
    _Atomic uint8_t device_verdicts[64];
    /* See kn_fabric_serve_addresses(). */
    struct {
        _Atomic int64_t end;
        atomic_bool is_on;
        bool holds_work;
    } service;
};

enum { KN_FABRICS = 2 };

extern struct kn_fabric *const kn_fabrics[KN_FABRICS];
extern struct kn_fabric kn_fabric_ucx, kn_fabric_ofi;
extern const struct kn_driver kn_driver_ucx, kn_driver_ofi;

/* The probe() of a fabric: opens it if the machine's hardware or the user calls for it. */
bool kn_fabric_probe(const struct kn_transport *transport, struct kn_probe *probe);

/* Adds to a text that is a list separated by commas, as far as there is room. */
KN_PRINTF(3) void kn_text_append(char *list, size_t room, const char *format, ...);

/* Both take a copy. */
void kn_fabric_worker_set_address(struct kn_fabric_worker *worker, const void *address,
                                  size_t bytes);
void kn_memory_region_set_key(struct kn_memory_region *region, uint64_t address, const void *key,
                              size_t bytes);
