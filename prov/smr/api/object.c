/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/object.h"

#include <rdma/fi_errno.h>
#include <stdio.h>

#include "base/log.h"

int smr_ref_check_idle(atomic_int *refs, const char *kind)
{
	/* Acquire, for smr_ref_put(). */
	int users = atomic_load_explicit(refs, memory_order_acquire);

	if (!users)
		return 0;
	SMR_WARN(CORE, "the %s is still used by %d objects: close them first\n",
		 kind, users);
	return -FI_EBUSY;
}

const char *smr_strerror(int prov_errno, char *buf, size_t len)
{
	const char *text = fi_strerror(prov_errno);

	if (!buf || !len)
		return text;
	snprintf(buf, len, "%s", text);
	return buf;
}
