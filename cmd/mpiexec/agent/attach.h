/* Admitting a rank whose wrapper has lost its PMI socket: see wireup/pmi/agent.h. */
#pragma once

/* The variable for a rank that gets `socket` as descriptor `number`. The first call begins to
 * listen; if that fails, such a rank cannot connect. */
char *kn_attach_variable(int socket, int number);
