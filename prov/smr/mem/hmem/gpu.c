/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/hmem/gpu.h"

#include <stdlib.h>

#include "base/log.h"

/*
 * Not a fork mutex: the driver may itself fork while this is held, and a child
 * cannot use CUDA anyway.
 */
static pthread_mutex_t gpus_lock = PTHREAD_MUTEX_INITIALIZER;
static struct smr_gpu *gpus;

/* If the push fails, so do the calls that follow, and they report it. */
struct smr_gpu_scope smr_gpu_enter(const struct smr_gpu *gpu)
{
	int cancel_state = cancel_disable();

	return (struct smr_gpu_scope){cancel_state,
				      !smr_cuda.context_push(gpu->context)};
}

void smr_gpu_leave(const struct smr_gpu_scope *scope)
{
	void *context;

	if (scope->is_pushed)
		smr_cuda.context_pop(&context);
	cancel_restore(&scope->cancel_state);
}

static void free_resources(struct smr_gpu *gpu)
{
	SMR_ON_GPU(gpu);

	for (int i = 0; i < SMR_GPU_MAPPINGS; i++)
		if (gpu->mappings[i].local)
			smr_cuda.ipc_close(gpu->mappings[i].local);
	for (unsigned i = 0; i < gpu->free_count; i++)
		smr_cuda.host_free(gpu->free_pinned[i]);
	for (int i = 0; i < SMR_STREAMS && gpu->streams[i]; i++)
		smr_cuda.stream_destroy(gpu->streams[i]);
}

static void destroy(struct smr_gpu *gpu)
{
	if (gpu->context) {
		free_resources(gpu);
		smr_cuda.context_release(gpu->device);
	}
	pthread_mutex_destroy(&gpu->lock);
	free(gpu);
}

/* A stream that blocks would wait for the application's kernels. */
static int create_streams(struct smr_gpu *gpu)
{
	SMR_ON_GPU(gpu);
	int result = 0;

	for (int i = 0; i < SMR_STREAMS && !result; i++)
		result = smr_cuda.stream_create(&gpu->streams[i],
						SMR_CU_STREAM_NON_BLOCKING);
	return result;
}

static int create(int ordinal, struct smr_gpu **created)
{
	struct smr_gpu *gpu = calloc(1, sizeof(*gpu));
	int result;

	if (!gpu)
		return smr_out_of_memory("a GPU's state");
	pthread_mutex_init(&gpu->lock, NULL);
	gpu->ordinal = ordinal;
	result = smr_cuda.device_get(&gpu->device, ordinal);
	if (!result)
		result = smr_cuda.context_retain(&gpu->context, gpu->device);
	if (!result)
		result = create_streams(gpu);
	if (result) {
		SMR_WARN(MR,
			 "cannot use GPU %d: %s; see whether it has free "
			 "memory and accepts this process\n",
			 ordinal, smr_cuda_explain(result));
		destroy(gpu);
		return -FI_EIO;
	}
	gpu->next = gpus;
	*created = gpus = gpu;
	return 0;
}

/*
 * Without this, cudaMemcpy() into the buffer may return before the bytes have
 * landed, and our streams would not wait for them. Some allocators refuse it.
 */
static void make_copies_synchronous(struct smr_gpu *gpu, uint64_t addr)
{
	SMR_ON_GPU(gpu);
	const unsigned on = 1;

	smr_cuda.pointer_set(&on, SMR_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, addr);
}

static int locate(const struct iovec *buffer, struct smr_cuda_allocation *first)
{
	uint64_t addr = (uintptr_t) buffer->iov_base;
	struct smr_cuda_allocation last;
	int result = smr_cuda_describe(addr, first);

	if (!result)
		result = smr_cuda_describe(addr + buffer->iov_len - 1, &last);
	if (result) {
		SMR_WARN(MR,
			 "the CUDA driver gave %s for %p; a child of fork() "
			 "cannot use its parent's CUDA\n",
			 smr_cuda_explain(result), buffer->iov_base);
		return -FI_EINVAL;
	}
	if (first->type && first->type == last.type)
		return 0;
	SMR_WARN(MR,
		 "the %zu bytes at %p are not all CUDA's; register other "
		 "memory as FI_HMEM_SYSTEM\n",
		 buffer->iov_len, buffer->iov_base);
	return -FI_EINVAL;
}

int smr_gpu_get(const struct iovec *buffer, struct smr_gpu **found)
{
	DEFER_CANCEL();
	struct smr_cuda_allocation allocation;
	struct smr_gpu *gpu;
	int err = smr_cuda_load() ? locate(buffer, &allocation) : -FI_ENOSYS;

	*found = NULL;
	if (err || (allocation.type == SMR_CU_MEMORYTYPE_HOST &&
		    !allocation.is_managed))
		return err;
	pthread_mutex_lock(&gpus_lock);
	for (gpu = gpus; gpu && gpu->ordinal != allocation.ordinal;)
		gpu = gpu->next;
	if (!gpu)
		err = create(allocation.ordinal, &gpu);
	if (gpu)
		gpu->refs++;
	pthread_mutex_unlock(&gpus_lock);
	if (gpu)
		make_copies_synchronous(gpu, (uintptr_t) buffer->iov_base);
	*found = gpu;
	return err;
}

void smr_gpu_put(struct smr_gpu *gpu)
{
	DEFER_CANCEL();
	struct smr_gpu **link = &gpus;

	if (!gpu)
		return;
	pthread_mutex_lock(&gpus_lock);
	if (!--gpu->refs) {
		while (*link != gpu)
			link = &(*link)->next;
		*link = gpu->next;
		destroy(gpu);
	}
	pthread_mutex_unlock(&gpus_lock);
}

static bool succeeded(const struct smr_gpu *gpu, int result)
{
	if (result)
		SMR_WARN(EP_DATA,
			 "a copy on GPU %d failed with %s; keep a buffer "
			 "allocated until its operation completes\n",
			 gpu->ordinal, smr_cuda_explain(result));
	return !result;
}

bool smr_gpu_copy(struct smr_gpu *gpu, void *dst, const void *src, size_t len)
{
	SMR_ON_GPU(gpu);
	void *stream = gpu->streams[SMR_STREAM_SHORT];
	int result = smr_cuda.copy_async((uintptr_t) dst, (uintptr_t) src, len,
					 stream);

	return succeeded(gpu, result ? result : smr_cuda.stream_wait(stream));
}

void smr_gpu_drain(struct smr_gpu *gpu)
{
	SMR_ON_GPU(gpu);

	smr_cuda.stream_wait(gpu->streams[SMR_STREAM_STAGE]);
	smr_cuda.stream_wait(gpu->streams[SMR_STREAM_IPC]);
}

void *smr_gpu_take_pinned(struct smr_gpu *gpu)
{
	SMR_ON_GPU(gpu);
	void *pinned = NULL;

	pthread_mutex_lock(&gpu->lock);
	if (gpu->free_count) {
		pinned = gpu->free_pinned[--gpu->free_count];
	} else if (gpu->pinned_count < SMR_GPU_PINNED_COUNT) {
		/* A failure counts too, as each try is slow. */
		gpu->pinned_count++;
		if (smr_cuda.host_alloc(&pinned, SMR_GPU_PINNED_SIZE, 0))
			pinned = NULL;
	}
	pthread_mutex_unlock(&gpu->lock);
	return pinned;
}

void smr_gpu_free_pinned(struct smr_gpu *gpu, void *pinned)
{
	pthread_mutex_lock(&gpu->lock);
	gpu->free_pinned[gpu->free_count++] = pinned;
	pthread_mutex_unlock(&gpu->lock);
}

static void note(struct smr_gpu_batch *batch, int result)
{
	batch->failed = batch->failed || !succeeded(batch->gpu, result);
}

void smr_gpu_batch_add(struct smr_gpu_batch *batch, void *dst, const void *src,
		       size_t len)
{
	SMR_ON_GPU(batch->gpu);

	note(batch, smr_cuda.copy_async((uintptr_t) dst, (uintptr_t) src, len,
					batch->gpu->streams[batch->stream]));
}

/* Without an event, the only way to know of the end is to wait for it now. */
void smr_gpu_batch_submit(struct smr_gpu_batch *batch)
{
	SMR_ON_GPU(batch->gpu);
	void *stream = batch->gpu->streams[batch->stream], *event;

	if (!smr_cuda.event_create(&event, SMR_CU_EVENT_DISABLE_TIMING)) {
		if (!smr_cuda.event_record(event, stream)) {
			batch->event = event;
			return;
		}
		smr_cuda.event_destroy(event);
	}
	note(batch, smr_cuda.stream_wait(stream));
}

bool smr_gpu_batch_has_ended(const struct smr_gpu_batch *batch)
{
	SMR_ON_GPU(batch->gpu);

	return !batch->event ||
	       smr_cuda.event_query(batch->event) != SMR_CUDA_ERROR_NOT_READY;
}

bool smr_gpu_batch_wait(struct smr_gpu_batch *batch)
{
	if (batch->event) {
		SMR_ON_GPU(batch->gpu);

		note(batch, smr_cuda.event_wait(batch->event));
		smr_cuda.event_destroy(batch->event);
		batch->event = NULL;
	}
	return !batch->failed;
}
