/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * CUDA IPC handles: naming our allocations, and a cache of the peers' that we
 * have opened, since opening one takes far longer than most copies.
 *
 * A sender asks the driver for the name at every send, and the name has the
 * driver's number for the allocation, which is never used twice. An entry
 * serves only that exact name. So after a free and a new allocation at the
 * same address, the old entry cannot be served; it is closed as soon as a name
 * overlaps it, because the driver may refuse to open both.
 */
#ifndef SMR_MEM_HMEM_IPC_CACHE_H
#define SMR_MEM_HMEM_IPC_CACHE_H

#include "mem/hmem/gpu.h"

/* Names the allocation that has all of a buffer. False if IPC cannot. */
bool smr_ipc_export(struct smr_gpu *gpu, const struct iovec *buffer,
		    struct smr_ipc_name *name);

/* Maps another process's allocation until smr_ipc_put(), or returns NULL. */
struct smr_ipc_mapping *smr_ipc_get(struct smr_gpu *gpu,
				    const struct smr_ipc_name *name);
void smr_ipc_put(struct smr_gpu *gpu, struct smr_ipc_mapping *mapping);

/*
 * Closes a process's mappings that were last used before that time. A mapping
 * holds GPU memory even after its owner has freed it. True if any are left.
 */
bool smr_ipc_expire(struct smr_gpu *gpu, uint64_t process, uint64_t before);

#endif
