/* A rank's own data in a buffered collective access. */
#include "base/memory.h"
#include "io/collective.h"

struct client {
    struct kn_collective *collective;
    struct kn_io *io;
    /* How far messages have been posted, and how many of all kinds are not over. */
    size_t posted, unfinished;
    struct dealing {
        struct kn_strided_runs stripes;
        int error;
    } with[];
};

/* The bytes from `done` on that lie in one window; and whose window it is. */
static size_t next_portion(const struct client *client, size_t done, int *aggregator)
{
    const struct kn_io *io = client->io;
    size_t window_bytes = client->collective->window_bytes;
    size_t window = kn_data_address(&io->places, io->position + done) / window_bytes;
    *aggregator = (int)(window % client->collective->aggregators);
    return kn_data_below(&io->places, io->position + done, io->memory.bytes - done,
                         (window + 1) * window_bytes);
}

/* No stripe reaches from one window into another. */
static void list_stripes(struct client *client)
{
    const struct kn_io *io = client->io;
    for (size_t done = 0, bytes; done < io->memory.bytes; done += bytes) {
        int aggregator;
        bytes = next_portion(client, done, &aggregator);
        struct kn_strided_runs *stripes = &client->with[aggregator].stripes;
        stripes->sealed = stripes->count;
        kn_strided_runs_collect(stripes, &io->places, io->position + done, bytes);
    }
}

static void finish(struct client *client)
{
    struct kn_collective *collective = client->collective;
    struct kn_io *io = client->io;
    for (int i = 0; i < collective->aggregators; i++) {
        io->error = io->error ? io->error : client->with[i].error;
        free(client->with[i].stripes.items);
    }
    if (io->writing)
        io->done = io->memory.bytes;
    if (io->error)
        io->done = 0;
    free(client);
    kn_collective_role_done(collective);
}

static void message_done(struct kn_request *request, void *argument);

static void post(struct client *client, bool sending, int aggregator, enum kn_file_tag tag,
                 struct kn_data data)
{
    client->unfinished++;
    kn_collective_post(client->collective, sending,
                       kn_collective_rank_of(client->collective, aggregator), tag, data,
                       message_done, client);
}

/* Each aggregator's outcome is awaited throughout, and beyond those each gets a few windows. */
static void post_contents(struct client *client)
{
    const struct kn_io *io = client->io;
    size_t most = 5 * (size_t)client->collective->aggregators;
    while (client->posted < io->memory.bytes && client->unfinished < most) {
        int aggregator;
        size_t bytes = next_portion(client, client->posted, &aggregator);
        struct kn_data portion = kn_data_slice(&io->memory, client->posted, bytes);
        post(client, io->writing, aggregator, KN_TAG_CONTENTS, portion);
        kn_release(portion.type);
        client->posted += bytes;
    }
}

static void message_done(struct kn_request *request, void *argument)
{
    struct client *client = argument;
    /* What lies past the end of the file is not sent. */
    if (!client->io->writing && request->envelope.tag == KN_TAG_CONTENTS)
        client->io->done += request->status.bytes;
    client->unfinished--;
    post_contents(client);
    if (!client->unfinished)
        finish(client);
}

void kn_client_start(struct kn_collective *collective)
{
    struct client *client =
        kn_allocate(1, sizeof *client + collective->aggregators * sizeof *client->with);
    client->collective = collective;
    client->io = &collective->access->io;
    list_stripes(client);
    for (int i = 0; i < collective->aggregators; i++) {
        if (!kn_collective_pairs(collective, collective->file->comm->base.rank, i))
            continue;
        struct dealing *with = &client->with[i];
        const struct kn_strided_runs *stripes = &with->stripes;
        post(client, true, i, KN_TAG_STRIPE_COUNT,
             kn_data_bytes(&stripes->count, sizeof stripes->count));
        if (!stripes->count)
            continue;
        post(client, true, i, KN_TAG_STRIPES,
             kn_data_bytes(stripes->items, stripes->count * sizeof *stripes->items));
        post(client, false, i, KN_TAG_OUTCOME, kn_data_bytes(&with->error, sizeof with->error));
    }
    post_contents(client);
}
