/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/hmem/ipc_cache.h"

#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define foreach_mapping(gpu, mapping)                           \
	for (struct smr_ipc_mapping *mapping = (gpu)->mappings; \
	     mapping < (gpu)->mappings + SMR_GPU_MAPPINGS; mapping++)

/* Not the process id, which another PID namespace or a later process has. */
static uint64_t this_process;

static void choose_process_number(void)
{
	if (getrandom(&this_process, sizeof(this_process), GRND_NONBLOCK) < 0)
		this_process = smr_now() ^ (uint64_t) getpid() << 40;
	this_process |= 1;
}

bool smr_ipc_export(struct smr_gpu *gpu, const struct iovec *buffer,
		    struct smr_ipc_name *name)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	SMR_ON_GPU(gpu);
	uint64_t addr = (uintptr_t) buffer->iov_base;
	struct smr_cuda_allocation allocation;

	if (smr_cuda_describe(addr, &allocation) || !allocation.type ||
	    allocation.is_managed ||
	    buffer->iov_len > allocation.size - (addr - allocation.base))
		return false;
	pthread_once(&once, choose_process_number);
	*name = (struct smr_ipc_name){.process = this_process,
				      .id = allocation.id,
				      .base = allocation.base,
				      .size = allocation.size};
	return !smr_cuda.ipc_get(&name->handle, allocation.base);
}

static void close_mapping(struct smr_ipc_mapping *mapping)
{
	if (mapping->local)
		smr_cuda.ipc_close(mapping->local);
	*mapping = (struct smr_ipc_mapping){0};
}

static bool overlap(const struct smr_ipc_name *a, const struct smr_ipc_name *b)
{
	return a->process == b->process &&
	       (a->base - b->base < b->size || b->base - a->base < a->size);
}

/*
 * Closes what the name has replaced, and returns a free entry: if need be the
 * least recently used. NULL if copies are reading them all, or a replaced one.
 */
static struct smr_ipc_mapping *make_room(struct smr_gpu *gpu,
					 const struct smr_ipc_name *name)
{
	struct smr_ipc_mapping *oldest = NULL;

	foreach_mapping(gpu, mapping)
	{
		if (overlap(&mapping->name, name)) {
			if (mapping->copies)
				return NULL;
			close_mapping(mapping);
		}
		if (!mapping->copies &&
		    (!oldest || mapping->used_at < oldest->used_at))
			oldest = mapping;
	}
	if (oldest)
		close_mapping(oldest);
	return oldest;
}

static int open_handle(struct smr_ipc_mapping *mapping)
{
	uint64_t local;
	int result = smr_cuda.ipc_open(&local, mapping->name.handle,
				       SMR_CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);

	mapping->local = result ? 0 : local;
	return result;
}

/* Only the driver knows all that stands in the way, so this clears widely. */
static bool close_others(struct smr_gpu *gpu, uint64_t process)
{
	bool closed = false;

	foreach_mapping(gpu, mapping)
	{
		if (mapping->local && !mapping->copies &&
		    mapping->name.process == process) {
			close_mapping(mapping);
			closed = true;
		}
	}
	return closed;
}

/* A failure keeps its entry, so that each transfer does not try again. */
static struct smr_ipc_mapping *open_mapping(struct smr_gpu *gpu,
					    const struct smr_ipc_name *name)
{
	SMR_ON_GPU(gpu);
	struct smr_ipc_mapping *mapping = make_room(gpu, name);
	int result;

	if (!mapping)
		return NULL;
	mapping->name = *name;
	mapping->used_at = smr_now();
	result = open_handle(mapping);
	if (result && close_others(gpu, name->process))
		result = open_handle(mapping);
	if (result && !gpu->has_warned_of_ipc) {
		gpu->has_warned_of_ipc = true;
		smr_log_fallback("CUDA IPC failed with %s, so device buffers "
				 "go through host memory; make each GPU "
				 "visible to every process",
				 smr_cuda_explain(result));
	}
	return mapping;
}

struct smr_ipc_mapping *smr_ipc_get(struct smr_gpu *gpu,
				    const struct smr_ipc_name *name)
{
	struct smr_ipc_mapping *found = NULL;

	pthread_mutex_lock(&gpu->lock);
	foreach_mapping(
		gpu, mapping) if (mapping->name.id == name->id &&
				  !memcmp(&mapping->name, name, sizeof(*name)))
		found = mapping;
	if (!found)
		found = open_mapping(gpu, name);
	if (found && found->local)
		found->copies++;
	else
		found = NULL;
	pthread_mutex_unlock(&gpu->lock);
	return found;
}

void smr_ipc_put(struct smr_gpu *gpu, struct smr_ipc_mapping *mapping)
{
	pthread_mutex_lock(&gpu->lock);
	mapping->copies--;
	mapping->used_at = smr_now();
	pthread_mutex_unlock(&gpu->lock);
}

bool smr_ipc_expire(struct smr_gpu *gpu, uint64_t process, uint64_t before)
{
	bool any_left = false;

	pthread_mutex_lock(&gpu->lock);
	foreach_mapping(gpu, mapping)
	{
		if (!mapping->name.size || mapping->name.process != process)
			continue;
		if (mapping->copies || mapping->used_at >= before) {
			any_left = true;
		} else {
			SMR_ON_GPU(gpu);

			close_mapping(mapping);
		}
	}
	pthread_mutex_unlock(&gpu->lock);
	return any_left;
}
