/* Things that happen in the library, of which a tool may ask to hear. See tool/events.c. */
#pragma once

#include "base/compiler.h"

enum kn_event_kind { KN_EVENT_PEER, KN_EVENT_UNEXPECTED, KN_EVENT_THROTTLE, KN_EVENT_KINDS };

enum { KN_EVENT_VALUES = 3 };

/* NULL while no tool listens. It only records the event, so it may be called anywhere. */
typedef void kn_listener(enum kn_event_kind kind, const int64_t values[KN_EVENT_VALUES]);
extern kn_listener *_Atomic kn_event_listener;

#define KN_EVENT(kind, ...)                                                                        \
    do {                                                                                           \
        kn_listener *kn_listener_ = kn_event_listener;                                             \
        if (kn_unlikely(kn_listener_))                                                             \
            kn_listener_(kind, (const int64_t[KN_EVENT_VALUES]){__VA_ARGS__});                     \
    } while (0)
