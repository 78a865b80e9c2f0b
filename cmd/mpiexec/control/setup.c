#include "control/setup.h"

#include <string.h>

#include "common/die.h"
#include "common/pool.h"

static void put_method(struct kn_bytes *body, const struct kn_launch_method *method)
{
    kn_bytes_put_number(body, method->kind);
    kn_bytes_put_words(body, method->command);
    kn_bytes_put_text(body, method->agent_path);
    kn_bytes_put_number(body, method->fan_out);
    kn_bytes_put_number(body, method->simulates);
    kn_bytes_put_number(body, method->is_in_batch_job);
    kn_bytes_put_number(body, method->ends_step);
    kn_bytes_put_number(body, method->explains);
    kn_bytes_put_number(body, method->warning_ms);
    kn_bytes_put_number(body, method->limit_ms);
    kn_bytes_put_text(body, method->silence_time);
    kn_bytes_put_words(body, method->job_folders);
}

static void take_method(struct kn_view *body, struct kn_launch_method *method)
{
    method->kind = kn_view_take_number(body);
    method->command = kn_view_take_words(body);
    method->agent_path = kn_view_take_text(body);
    method->fan_out = kn_view_take_number(body);
    method->simulates = kn_view_take_number(body);
    method->is_in_batch_job = kn_view_take_number(body);
    method->ends_step = kn_view_take_number(body);
    method->explains = kn_view_take_number(body);
    method->warning_ms = kn_view_take_number(body);
    method->limit_ms = kn_view_take_number(body);
    method->silence_time = kn_view_take_text(body);
    method->job_folders = kn_view_take_words(body);
}

void kn_setup_put(struct kn_bytes *body, const struct kn_setup *setup)
{
    kn_bytes_put_text(body, KOINE_VERSION);
    put_method(body, &setup->method);
    kn_bytes_put_number(body, setup->method.fallback != NULL);
    if (setup->method.fallback)
        put_method(body, setup->method.fallback);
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
