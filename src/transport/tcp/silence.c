/* TCP_USER_TIMEOUT would be simpler, but it also ends a connection whose receiver is alive and does
 * not read, as under a debugger. */
#include "transport/tcp/silence.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "base/settings.h"

enum { PROBES_PER_LIMIT = 6, CHECKS_PER_LIMIT = 30, KERNELS_MOST_PROBES = 127 };
enum { KERNELS_LONGEST_SECONDS = 32767 };

int64_t kn_tcp_silence_limit(void)
{
    static _Atomic int64_t known = -1;
    if (known < 0)
        known = kn_setting_duration(KOINE_SILENCE_TIME);
    return known;
}

void kn_tcp_enable_keepalive(int fd)
{
    if (!kn_tcp_silence_limit())
        return;
    int seconds = (int)KN_MIN(KN_MAX(kn_tcp_silence_limit() / PROBES_PER_LIMIT / KN_SECOND, 1),
                              KERNELS_LONGEST_SECONDS);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KERNELS_MOST_PROBES}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){true}, sizeof(int));
}

static struct tcp_info info_of(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

int64_t kn_tcp_quiet_time(int fd)
{
    struct tcp_info info = info_of(fd);
    return KN_MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * KN_MILLISECOND;
}

bool kn_tcp_is_silent(int fd)
{
    if (!kn_tcp_silence_limit())
        return false;
    struct tcp_info info = info_of(fd);
    /* A full window is probed ever more rarely, so a long gap alone proves nothing. */
    bool has_probed = info.tcpi_probes > 1 || info.tcpi_retransmits > 1;
    return has_probed && kn_tcp_quiet_time(fd) >= kn_tcp_silence_limit();
}

void kn_tcp_reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = true}, sizeof(struct linger));
}

int64_t kn_tcp_silence_check_interval(void)
{
    return KN_MAX(kn_tcp_silence_limit() / CHECKS_PER_LIMIT, KN_SECOND / 2);
}
