/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef CHAOS_BUFFERS_H
#define CHAOS_BUFFERS_H

/*
 * How many pool buffers of this process's regions are taken. The API cannot
 * show a lost one, since traffic goes on without it.
 */
int buffers_held(void);

#endif
