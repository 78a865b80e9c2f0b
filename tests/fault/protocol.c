/* Runs the library's agreement protocol under a seeded simulator, with no MPI.
 *
 * A run picks at random among the possible events: a member begins, gets a message, or learns of a
 * death. Victims die in a given order, each at a random event or between two sends, and their last
 * messages may be lost. Members that have decided stay, free the communicator, or exit.
 *
 * Arguments: the runs for each order of deaths, and the first seed. */
#include "check.h"
#include "fault/consensus.h"

enum { MOST = 24, MOST_IN_EVERY_ORDER = 5, MOST_MESSAGES = 4096 };

enum afterwards { STAYS, FREES, EXITS, AFTERWARDS };

struct member {
    struct kn_consensus consensus;
    bool has_begun, has_decided, is_dead, has_exited;
    enum afterwards afterwards;
    /* Masks of members: known as dead; acknowledged when it began. */
    uint32_t knows_dead, acknowledged;
    /* The longest chain of messages that leads here. */
    int depth;
};

struct message {
    struct kn_consensus_message body;
    int from, to, depth;
    bool is_kept;
};

static struct run {
    int size, radix, victims[MOST], victim_count, deaths;
    uint64_t seed, random;
    int until_death, message_count, messages_sent;
    bool drops_from_dead;
    struct member members[MOST];
    struct kn_vote *decision;
} run;

static struct message messages[MOST_MESSAGES];

#define REQUIRE(condition)                                                                         \
    CHECK_THAT(condition, "%s, with %d members, radix %d, %d victims and seed %llu", #condition,   \
               run.size, run.radix, run.victim_count, (unsigned long long)run.seed)

static int pick(int limit)
{
    return random_below(&run.random, limit);
}

static struct kn_vote *copy_of(const struct kn_vote *vote)
{
    return vote ? memcpy(malloc(kn_vote_bytes(vote)), vote, kn_vote_bytes(vote)) : NULL;
}

static void remove_message(int place)
{
    free((void *)messages[place].body.vote);
    memmove(&messages[place], &messages[place + 1],
            (size_t)(--run.message_count - place) * sizeof *messages);
}

/* Deaths come in bursts, or are spread over the whole agreement. */
static void draw_next_death(void)
{
    run.until_death = pick(pick(3) ? 14 * run.size : 4);
}

static void kill_next(void)
{
    const int victim = run.victims[run.deaths++];
    run.members[victim].is_dead = true;
    uint32_t whole_channels = (uint32_t)pick(1 << MOST);
    for (int place = run.message_count; place-- > 0;) {
        if (messages[place].from != victim || whole_channels >> messages[place].to & 1)
            continue;
        whole_channels |= (uint32_t)pick(2) << messages[place].to;
        remove_message(place);
    }
    draw_next_death();
}

static void tick(void)
{
    if (run.deaths < run.victim_count && run.until_death-- <= 0)
        kill_next();
}

static void post(int from, int to, const struct kn_consensus_message *body)
{
    tick();
    if (run.members[from].is_dead)
        return;
    REQUIRE(to != from && run.message_count < MOST_MESSAGES && ++run.messages_sent < 100000);
    struct message *message = &messages[run.message_count++];
    *message = (struct message){*body, from, to, run.members[from].depth + 1, false};
    message->body.vote = copy_of(body->vote);
}

static void send_message(struct kn_consensus *consensus, int to,
                         const struct kn_consensus_message *body)
{
    post(consensus->self, to, body);
}

static bool is_dead(const struct kn_consensus *consensus, int member)
{
    return ((const struct member *)consensus)->knows_dead >> member & 1;
}

static void advance(struct member *member)
{
    if (!member->has_begun || member->has_decided)
        return;
    if (!member->consensus.is_decided)
        kn_consensus_advance(&member->consensus);
    if (!member->consensus.is_decided)
        return;
    /* Even one that is about to die must not return another value. */
    const struct kn_vote *decision = member->consensus.proposal;
    run.decision = run.decision ?: copy_of(decision);
    REQUIRE(kn_vote_bytes(decision) == kn_vote_bytes(run.decision) &&
            memcmp(decision, run.decision, kn_vote_bytes(decision)) == 0);
    member->has_decided = true;
    member->has_exited = member->afterwards == EXITS;
}

/* Each clears its own bit of the flag. */
static void begin(int self)
{
    struct member *member = &run.members[self];
    struct kn_vote *vote = calloc(1, sizeof *vote + MOST * sizeof *vote->absentees);
    *vote = (struct kn_vote){{100 + self, 200 - self}, {~(1 << self), ~0}, self == 1, 0};
    member->acknowledged = member->knows_dead & (pick(4) ? ~0U : (uint32_t)pick(1 << MOST));
    for (int other = 0; other < run.size; other++)
        if (member->knows_dead >> other & 1)
            vote->absentees[vote->absentee_count++] =
                (struct kn_absentee){other, member->acknowledged >> other & 1};
    member->consensus =
        (struct kn_consensus){run.size, self, run.radix, is_dead, .send = send_message};
    kn_consensus_begin(&member->consensus, vote);
    free(vote);
    member->has_begun = true;
    for (int place = 0; place < run.message_count; place++)
        messages[place].is_kept &= messages[place].to != self;
    advance(member);
}

static void deliver(int place)
{
    struct message message = messages[place];
    struct member *member = &run.members[message.to];
    const bool is_stray = !member->has_begun || member->has_decided;
    const enum kn_stray_action action =
        kn_consensus_stray(message.body.step, !member->has_begun || member->afterwards == FREES);
    if (is_stray && action == KN_STRAY_KEEP) {
        messages[place].is_kept = true;
        return;
    }
    messages[place].body.vote = NULL;
    remove_message(place);
    member->depth = member->depth > message.depth ? member->depth : message.depth;
    if (run.drops_from_dead && member->knows_dead >> message.from & 1) {
        /* Dropped. */
    } else if (!is_stray) {
        kn_consensus_receive(&member->consensus, &message.body);
        advance(member);
    } else if (action == KN_STRAY_ANSWER_WITH_COMMIT) {
        REQUIRE(member->has_decided);
        post(message.to, message.from,
             &(struct kn_consensus_message){KN_CONSENSUS_COMMIT, .from = -1});
    }
    free((void *)message.body.vote);
}

static bool is_gone(int member)
{
    return run.members[member].is_dead || run.members[member].has_exited;
}

struct event {
    enum { BEGIN, DELIVER, LEARN } kind;
    int subject, object;
};

static int list_events(struct event *events, bool with_news_of_deaths)
{
    int count = 0;
    uint32_t busy_channels[MOST] = {0};
    for (int place = 0; place < run.message_count; place++) {
        const struct message *message = &messages[place];
        if (message->is_kept || is_gone(message->to))
            continue;
        if (!(busy_channels[message->from] >> message->to & 1))
            events[count++] = (struct event){DELIVER, place, 0};
        busy_channels[message->from] |= 1U << message->to;
    }
    for (int member = 0; member < run.size; member++) {
        if (!is_gone(member) && !run.members[member].has_begun)
            events[count++] = (struct event){BEGIN, member, 0};
        for (int other = 0; with_news_of_deaths && !is_gone(member) && other < run.size; other++)
            if (is_gone(other) && !(run.members[member].knows_dead >> other & 1))
                events[count++] = (struct event){LEARN, member, other};
    }
    return count;
}

static void play(void)
{
    const int detection_delay = 1 + pick(6);
    for (;; tick()) {
        struct event events[2 * MOST * MOST + MOST];
        int count = list_events(events, pick(detection_delay) == 0);
        count = count ?: list_events(events, true);
        if (!count && run.deaths == run.victim_count)
            return;
        if (!count)
            continue;
        const struct event event = events[pick(count)];
        if (event.kind == BEGIN) {
            begin(event.subject);
        } else if (event.kind == DELIVER) {
            deliver(event.subject);
        } else {
            run.members[event.subject].knows_dead |= 1U << event.object;
            advance(&run.members[event.subject]);
        }
    }
}

static void check_decision(void)
{
    const struct kn_vote *decision = run.decision;
    uint32_t absent = 0, acknowledged = 0;
    for (uint32_t i = 0; i < decision->absentee_count; i++) {
        absent |= 1U << decision->absentees[i].member;
        acknowledged |= decision->absentees[i].is_acknowledged << decision->absentees[i].member;
    }
    const uint32_t voters = ~(uint32_t)decision->flags[0];
    uint32_t acknowledged_by_voters = ~0U;
    for (int number = 0; number < run.size; number++) {
        const struct member *member = &run.members[number];
        REQUIRE((voters | absent) >> number & 1);
        REQUIRE(!(absent >> number & 1) || member->is_dead);
        acknowledged_by_voters &= voters >> number & 1 ? member->acknowledged : ~0U;
    }
    REQUIRE(acknowledged == acknowledged_by_voters);
    REQUIRE(decision->ids[0] == 100U + __builtin_ctz(voters));
    REQUIRE(decision->ids[1] == 200U - (31 - __builtin_clz(voters)));
    REQUIRE(decision->is_revoked == (voters >> 1 & 1));
}

static int height_of_tree(void)
{
    int height = 0;
    for (int member = run.size - 1; member > 0; member = (member - 1) / run.radix)
        height++;
    return height;
}

static long runs, runs_with_absentees;

static void simulate(int size, int radix, const int *victims, int victim_count, uint64_t seed)
{
    run = (struct run){size, radix, .victim_count = victim_count, .seed = seed, .random = seed};
    memcpy(run.victims, victims, (size_t)victim_count * sizeof *victims);
    pick(2);
    run.drops_from_dead = pick(2);
    const bool may_exit = victim_count && pick(2);
    for (int number = 0; number < size; number++)
        run.members[number].afterwards = pick(may_exit ? AFTERWARDS : EXITS);
    draw_next_death();
    play();

    for (int number = 0; number < size; number++) {
        struct member *member = &run.members[number];
        REQUIRE(member->is_dead || member->has_decided);
        REQUIRE(victim_count || member->depth <= 4 * height_of_tree());
        kn_consensus_destroy(&member->consensus);
    }
    REQUIRE(victim_count || run.messages_sent == 4 * (size - 1));
    if (run.decision)
        check_decision();
    runs++;
    runs_with_absentees += run.decision && run.decision->absentee_count;
    free(run.decision);
    while (run.message_count)
        remove_message(run.message_count - 1);
}

static int runs_per_order;
static uint64_t next_seed;

/* A chain, a binary tree, and the library's. */
static const int radices[] = {1, 2, 8};

/* The order that `victims` holds, and all that begin with it. Returns how many there are. */
static int try_orders(int size, int *victims, int count, uint32_t taken)
{
    for (int i = 0; i < runs_per_order; i++)
        simulate(size, radices[i % 3], victims, count, next_seed++);
    int orders = 1;
    for (int next = 0; next < size; next++) {
        if (taken >> next & 1)
            continue;
        victims[count] = next;
        orders += try_orders(size, victims, count + 1, taken | 1U << next);
    }
    return orders;
}

static void try_larger_job(void)
{
    uint64_t random = next_seed;
    const int size = MOST_IN_EVERY_ORDER + 1 + random_below(&random, MOST - MOST_IN_EVERY_ORDER);
    int victims[MOST];
    for (int i = 0; i < size; i++) {
        /* Half of the time the deaths begin with the root, and go on with each next one. */
        const int place = next_seed % 2 ? i : random_below(&random, i + 1);
        victims[i] = i;
        victims[i] = victims[place];
        victims[place] = i;
    }
    simulate(size, radices[random_below(&random, 3)], victims, random_below(&random, size),
             next_seed++);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    runs_per_order = atoi(argv[1]);
    next_seed = strtoull(argv[2], NULL, 10);
    int orders = 0, victims[MOST];
    for (int size = 1; size <= MOST_IN_EVERY_ORDER; size++)
        orders += try_orders(size, victims, 0, 0);
    for (int i = 0; i < 10 * runs_per_order; i++)
        try_larger_job();
    printf("%d orders, %ld runs, %ld with absentees\n", orders, runs, runs_with_absentees);
    return 0;
}
