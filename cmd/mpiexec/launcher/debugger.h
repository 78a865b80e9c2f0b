/* The table of the first world's processes, and holding them until a debugger has attached. */
#pragma once

#include "control/loop.h"
#include "control/message.h"
#include "control/world.h"
#include "launcher/mpir.h"

struct kn_launcher;

struct kn_debugger {
    MPIR_PROCDESC *table;
    uint32_t known, waiting; /* ranks whose process is known, and that wait in MPI_Init */
    enum kn_stop stop;       /* KN_STOP_NOWHERE once they are released */
    bool user_releases;      /* if not, the debugger does, by leaving MPIR_Breakpoint() */
    struct kn_timer patience;
};

/* Before the world is started. */
void kn_debugger_prepare(struct kn_launcher *launcher, struct kn_world *world);

void kn_debugger_on_processes(struct kn_launcher *launcher,
                              const struct kn_control_message *report);
void kn_debugger_on_abort(const char *why);

/* Releases the ranks if that is what the signal asks for, and says whether it was. */
bool kn_debugger_takes_signal(struct kn_launcher *launcher, int number);
