#include "base/events.h"

kn_listener *_Atomic kn_event_listener;
