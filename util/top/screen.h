/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_TOP_SCREEN_H
#define SMR_TOP_SCREEN_H

/* The terminal of a live view. */

#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>

enum screen_event {
	SCREEN_TIMEOUT,
	SCREEN_STALE, /* resized, resumed, or a key was pressed */
	SCREEN_QUIT,
};

/* False if the output is not a terminal of known size. */
bool screen_measure(struct winsize *size);

/* Takes the keys until the process ends or is suspended. */
void screen_open(void);

/* Shows ASCII text, folding long lines, and stops short of scrolling. */
void screen_draw(const char *text, const struct winsize *size);

enum screen_event screen_wait(uint64_t deadline);

#endif
