/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/object.h"

#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "util/compiler.h"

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

void *smr_calloc_lines(size_t size)
{
	void *memory;

	size = align_up(size, CACHE_LINE);
	memory = aligned_alloc(CACHE_LINE, size);
	return memory ? memset(memory, 0, size) : NULL;
}
