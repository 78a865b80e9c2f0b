/* PMI-1 requests: "cmd=put key=K value=V" on one line, or a field per line from "mcmd=spawn" to
 * "endcmd", in which case values may hold spaces. With the field "escaped=1", which is Koine's
 * own, they may hold any byte, written as %0A. */
#pragma once

#include "control/bytes.h"

enum { KN_PMI_VALUE_BYTES = 1024, KN_PMI_REQUEST_BYTES = 4 << 20 };

/* The replies to the requests of src/wireup/pmi/supervisor.c. */
#define KN_PMI_YES "cmd=answer rc=0\n"
#define KN_PMI_NO "cmd=answer rc=-1\n"

/* Takes a whole request if there is one. It lasts until `bytes` is added to. */
bool kn_pmi_take(struct kn_bytes *bytes, struct kn_view *request);

/* The name=value fields of a request. They last until the next call. */
struct kn_words kn_pmi_parse(struct kn_view request);

/* These give "" for what is missing. */
const char *kn_pmi_field(struct kn_words fields, const char *name);
const char *kn_pmi_command(struct kn_words fields);
