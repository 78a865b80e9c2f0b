#include "control/setup.h"

#include <string.h>

#include "common/die.h"
#include "common/pool.h"
#include "control/codec.h"

static void walk_method(struct kn_codec *codec, struct kn_launch_method *method)
{
    method->kind = kn_codec_number(codec, method->kind);
    kn_codec_words(codec, &method->command);
    kn_codec_text(codec, &method->agent_path);
    method->fan_out = kn_codec_number(codec, method->fan_out);
    method->simulates = kn_codec_number(codec, method->simulates);
    method->is_in_batch_job = kn_codec_number(codec, method->is_in_batch_job);
    method->tolerates_failures = kn_codec_number(codec, method->tolerates_failures);
    method->ends_step = kn_codec_number(codec, method->ends_step);
    method->explains = kn_codec_number(codec, method->explains);
    method->warning_ms = kn_codec_number(codec, method->warning_ms);
    method->limit_ms = kn_codec_number(codec, method->limit_ms);
    method->silence_ms = kn_codec_number(codec, method->silence_ms);
    kn_codec_text(codec, &method->silence_time);
    kn_codec_words(codec, &method->job_folders);
}

static void put_method(struct kn_bytes *body, struct kn_launch_method method)
{
    walk_method(&(struct kn_codec){.packed = body}, &method);
}

static void take_method(struct kn_view *body, struct kn_launch_method *method)
{
    struct kn_codec codec = {.rest = *body};
    walk_method(&codec, method);
    *body = codec.rest;
}

void kn_setup_put(struct kn_bytes *body, const struct kn_setup *setup)
{
    kn_bytes_put_text(body, KOINE_VERSION);
    put_method(body, setup->method);
    kn_bytes_put_number(body, setup->method.fallback != NULL);
    if (setup->method.fallback)
        put_method(body, *setup->method.fallback);
    kn_bytes_put_number(body, setup->is_slurm_task);
    kn_bytes_put_number(body, setup->first);
    kn_bytes_put_number(body, (uint32_t)setup->count);
    for (const struct kn_login *login = setup->logins; login < setup->logins + setup->count;
         login++) {
        kn_bytes_put_text(body, login->host);
        kn_bytes_put_text(body, login->user);
        kn_bytes_put_text(body, login->port);
        kn_bytes_put_text(body, kn_nodes_find(&setup->method.nodes, login->host));
    }
}

struct kn_setup kn_setup_take(struct kn_view body)
{
    const char *version = kn_view_take_text(&body);
    if (strcmp(version, KOINE_VERSION) != 0)
        kn_die("this host has Koine %s, but the job was started by %s", KOINE_VERSION, version);
    struct kn_setup setup = {0};
    take_method(&body, &setup.method);
    if (kn_view_take_number(&body)) {
        struct kn_launch_method *fallback = kn_pool_alloc(1, sizeof *fallback);
        take_method(&body, fallback);
        setup.method.fallback = fallback;
    }
    setup.is_slurm_task = kn_view_take_number(&body);
    setup.first = kn_view_take_number(&body);
    setup.count = kn_view_take_number(&body);
    struct kn_login *logins = kn_pool_alloc(setup.count, sizeof *logins);
    for (struct kn_login *login = logins; login < logins + setup.count; login++) {
        login->host = kn_view_take_text(&body);
        login->user = kn_view_take_text(&body);
        login->port = kn_view_take_text(&body);
        const char *node = kn_view_take_text(&body);
        if (*node)
            kn_nodes_add(&setup.method.nodes, login->host, node);
    }
    setup.logins = logins;
    setup.method.own_host = logins->host;
    return setup;
}
