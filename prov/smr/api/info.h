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

#endif
