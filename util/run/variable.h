/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_RUN_VARIABLE_H
#define SMR_RUN_VARIABLE_H

/*
 * Changes this process's environment, which the job inherits. An empty variable
 * counts as unset, and a failure ends the command.
 */

/* Open MPI reads each of its parameters from a variable with this prefix. */
#define MCA "OMPI_MCA_"

void variable_set(const char *name, const char *value);
void variable_set_unless_set(const char *name, const char *value);

/* Puts an item at the front of a list, unless the list has it already. */
void variable_prepend(const char *name, const char *item, char separator);

#endif
