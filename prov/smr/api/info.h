/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_INFO_H
#define SMR_API_INFO_H

#include <rdma/fabric.h>
#include <rdma/providers/fi_log.h>
#include <stdbool.h>

/* fi_getinfo: whether smr answers at all, and with which addresses. */

int smr_getinfo(uint32_t version, const char *node, const char *service,
		uint64_t flags, const struct fi_info *hints,
		struct fi_info **info);

/*
 * Whether an endpoint of this type, with these hints or this info, gets a
 * route. The hints may be NULL.
 */
bool smr_info_may_be_remote(const struct fi_info *info, enum fi_ep_type type);

#endif
