/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_ASK_H
#define SMR_ASK_H

/* Learns things by running other programs. */

#include <limits.h>
#include <stdbool.h>

/* What a program prints, until the next call. Empty if it gives no answer. */
const char *ask(char *const *argv);

/* Whether the file is a program that the dynamic loader starts. */
bool ask_is_dynamic_program(const char *file);

/*
 * Finds the first library that such a program, or a library, would load, whose
 * name starts with the stem. This runs none of their code.
 */
bool ask_library(const char *file, const char *stem, char library[PATH_MAX]);

#endif
