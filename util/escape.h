/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_ESCAPE_H
#define SMR_ESCAPE_H

#include <stddef.h>
#include <stdio.h>

/* Room for what escape_text() makes of length bytes. */
#define ESCAPE_ROOM(length) (4 * (length) + 1)

/*
 * For a terminal, any bytes become printable ASCII, one column each: a
 * backslash is doubled, and everything else outside ' ' to '~' is \xNN.
 */
void escape_terminal(FILE *out, const void *bytes, size_t length);

/* The same into text, cut at a whole byte if room runs out. Returns text. */
char *escape_text(char *text, size_t room, const void *bytes, size_t length);

/* A quoted JSON string in ASCII. Byte NN outside ' ' to '~' is \u00NN. */
void escape_json(FILE *out, const void *bytes, size_t length);

#endif
