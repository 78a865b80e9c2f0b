/* The other MPIs' own calls. */
#include "abi/foreign/foreign.h"

int kn_comm_test_threadcomm(struct kn_comm *comm, int *flag)
{
    *flag = 0;
    return MPI_SUCCESS;
}

/* A session has no hint that can change, and hints may be ignored. */
int kn_session_set_info(struct kn_session *session, struct kn_info *info)
{
    return MPI_SUCCESS;
}
