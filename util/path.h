/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PATH_H
#define SMR_PATH_H

#include <limits.h>
#include <stdbool.h>

/* False if the result is too long for a path. */
bool path_format(char path[PATH_MAX], const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* The real directory of a file, links followed. False if it does not exist. */
bool path_parent(const char *file, char parent[PATH_MAX]);

/* Takes the next entry off a list such as PATH, which may be NULL. */
bool path_list_next(const char **list, char entry[PATH_MAX]);

bool path_is_file(const char *file);

/* The file that execvp() would run for this name. */
bool path_find_program(const char *name, char file[PATH_MAX]);

#endif
