/* The connection to a PMI server, for both versions of the protocol. Callers hold the wire-up's
 * mutex, except in order to abort. */
#pragma once

#include "wireup/launch_protocol.h"
#include "wireup/pmi/message.h"

extern const char *const kn_pmi_identity[];

/* For a process with no launcher's variables: sets those of the rank that it is, if it is one of
 * Koine's mpiexec. See agent.h. */
void kn_pmi_recover_variables(void);

/* Connects unless that is done, learns the rank and size, and proposes that version. Declines if
 * the server does not speak it. */
bool kn_pmi_open(int version, struct kn_reason *why);
/* The server's answer to that proposal. It is valid until the next reply. */
extern struct kn_pmi_message kn_pmi_init_reply;
/* Closes the connection; with a `command`, after that reply. */
int kn_pmi_close(const char *command);
bool kn_pmi_has_died(void);

/* Queues a request, given without its length or newline. A server that allows it gets all queued
 * requests at once; any other gets each when its reply is asked for. */
KN_PRINTF(1) void kn_pmi_request(const char *format, ...);
/* Waits for the next reply, which must be that command. It is valid until the next call. */
int kn_pmi_reply(const char *command, struct kn_pmi_message *reply);
/* The same for a reply that must also report success. */
int kn_pmi_success(const char *command, struct kn_pmi_message *reply);
/* The same for the reply that comes once all ranks have asked. */
int kn_pmi_await_others(const char *command);
/* Sends a request that has no reply, ahead of any that are queued. */
KN_PRINTF(1) void kn_pmi_notify(const char *format, ...);
/* For Koine's mpiexec, which shows the message unless it has seen this rank print it. */
void kn_pmi_abort_with_message(int status, const char *message);

/* Waits for that reply to a get, and decodes its value. */
int kn_pmi_read_value(const char *command, const char *name, void *value, size_t *bytes);
