/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_NODE_H
#define SMR_API_NODE_H

#include "peer/name.h"

/* The bare prefix: no name in particular. An endpoint generates its own. */
extern const struct smr_name smr_name_any;

/*
 * The name that a node and a service stand for; either may be NULL. A node is
 * a whole address or this machine, and without a service this machine is
 * smr_name_any. Never asks DNS. Logs and fails as smr_name_parse() does.
 */
int smr_node_resolve(const char *node, const char *service,
		     struct smr_name *name);

#endif
