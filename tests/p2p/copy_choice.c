/* The choice between one copy and two, on made-up costs. */
#include "node/copy_choice.h"
#include "check.h"

enum { BYTES = 256 << 10 };

static struct kn_copy_choice choice;

/* Returns how many of the messages took two copies. */
static int pass(int messages, float two_copies, float one_copy)
{
    int twos = 0;
    for (int i = 0; i < messages; i++) {
        const bool is_single = kn_chooses_single_copy(choice.singles, BYTES);
        if (is_single || kn_copy_choice_wants_time(&choice, BYTES))
            kn_copy_choice_note(&choice, BYTES, is_single, is_single ? one_copy : two_copies);
        twos += !is_single;
    }
    return twos;
}

int main(void)
{
    /* A clear winner is seldom doubted, nor for a few slow messages, nor for becoming faster. */
    CHECK(pass(100, 3, 1) < 20);
    CHECK_EQUAL(pass(1500, 3, 1), 0);
    for (int i = 0; i < 10; i++)
        CHECK_EQUAL(pass(10, 3, 5) + pass(10, 3, 1), 0);
    CHECK_EQUAL(pass(100, 3, 0.5F), 0);

    /* A lasting change is followed, either way. */
    pass(200, 3, 5);
    CHECK(pass(1000, 3, 5) > 980);
    pass(200, 9, 5);
    CHECK(pass(1000, 9, 5) < 20);

    /* So is one in the way that is not being taken. */
    pass(5000, 1, 5);
    CHECK(pass(1000, 1, 5) > 980);
}
