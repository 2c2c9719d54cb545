/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TESTS_PLUGIN_H
#define TESTS_PLUGIN_H

/* A fixture that reaches the built plugin through libfabric, as users do. */

#include <criterion/criterion.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

extern struct plugin {
	struct fi_info *hints; /* name smr and ask for nothing else */
	struct fi_info *info;  /* the last answer */
	struct fid_fabric *fabric;
	struct fid_domain *domain;
} plugin;

/* Clears smr's settings from the environment, and makes the hints. */
void plugin_setup(void);
/* Closes whatever is open, which must succeed. */
void plugin_teardown(void);

int plugin_getinfo(const char *node, const char *service, uint64_t flags);
/* Opens a fabric and a domain from the hints. */
void plugin_open(void);

/* Whether libfabric has logged this text since the last call that found one. */
bool plugin_logged(const char *text);

#endif
