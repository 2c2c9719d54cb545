/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_NODE_H
#define SMR_API_NODE_H

/* Which IP addresses and host names mean this machine. Never asks DNS. */

#include "base/name.h"

bool smr_host_is_local(const struct smr_host *host);

/* Also gives the address of a numeric node, and no family for a name. */
bool smr_node_is_local(const char *node, struct smr_host *host);

#endif
