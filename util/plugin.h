/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PLUGIN_H
#define SMR_PLUGIN_H

#include <stdbool.h>

#define PLUGIN_PROVIDER "smr"
#define PLUGIN_FILE "libsmr-fi.so"
#define PLUGIN_HEAP_FILE "libsmr-heap.so"

/* The directory of the plugin that belongs to this command, or NULL. */
const char *plugin_directory(void);

/* The path of the library for --heap that belongs to this command, or NULL. */
const char *plugin_heap_library(void);

/*
 * The value of FI_PROVIDER under which programs see only smr, and smr can open
 * the carrier that this value of FI_SMR_NETWORK asks for. That may be NULL.
 */
const char *plugin_provider_list(const char *network);

/* The loaded library with this part in its path, or NULL. */
const char *plugin_loaded_file(const char *part);

/*
 * Adds the plugin's directory to FI_PROVIDER_PATH, behind the user's entries.
 * Setting that variable ends libfabric's own search, so where the user has
 * not set it, the directories of that search are added too, with those of an
 * MPI that may bring its own libfabric. The prefix may be NULL.
 */
void plugin_expose(const char *mpi_prefix, bool is_intel);

#endif
