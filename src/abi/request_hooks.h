/* Hearing what becomes of a request. The Fortran library does so through KOINE_Request_add_hooks.
 */
#pragma once

/* The functions run under the library's lock, and must not call MPI. */
struct kn_request_hooks {
    /* Each time that a persistent request is about to start. */
    void (*starting)(struct kn_request_hooks *hooks);
    /* Once for each completion, before the user learns of it. */
    void (*completed)(struct kn_request_hooks *hooks);
    /* Last. */
    void (*released)(struct kn_request_hooks *hooks);
};
