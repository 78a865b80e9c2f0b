/* Whatever a rank sends to mpiexec, in whatever pieces, is cut into requests with no byte lost. The
 * first byte gives the size of the pieces. */
#include <assert.h>
#include <string.h>

#include "base/compiler.h"
#include "control/pmi_request.h"
#include "refusal.h"

static void check_request(struct kn_view request)
{
    assert(request.data[request.size - 1] == '\n');
    struct kn_words fields = kn_pmi_parse(request);
    size_t total = 0;
    for (size_t i = 0; i < fields.count; i++)
        total += strlen(fields.items[i]) + 1;
    assert(total <= request.size && strlen(kn_pmi_command(fields)) <= total);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kn_bytes bytes = {0};
    size_t taken = 1;
    for (size_t sent = 1, piece; sent < size; sent += piece) {
        piece = KN_MIN((size_t)data[0] + 1, size - sent);
        kn_bytes_append(&bytes, data + sent, piece);
        for (struct kn_view request; kn_pmi_take(&bytes, &request); taken += request.size) {
            assert(memcmp(request.data, data + taken, request.size) == 0);
            check_request(request);
        }
        assert(taken + bytes.size == sent + piece);
    }
    kn_bytes_free(&bytes);
    return 0;
}
