/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What smr holds of one CUDA device, for all domains of the process: its
 * primary context, three streams, pinned buffers and opened IPC handles. Any
 * thread may make these calls, and keeps the CUDA context that it had.
 */
#ifndef SMR_MEM_HMEM_GPU_H
#define SMR_MEM_HMEM_GPU_H

#include <pthread.h>
#include <sys/uio.h>

#include "mem/hmem/cuda_api.h"

#define SMR_GPU_PINNED_COUNT 8
#define SMR_GPU_PINNED_SIZE ((size_t) 512 * 1024)
#define SMR_GPU_MAPPINGS 64

/* Separate, so that a short copy never waits behind a long one. */
enum smr_gpu_stream {
	SMR_STREAM_SHORT,
	SMR_STREAM_STAGE,
	SMR_STREAM_IPC,
	SMR_STREAMS,
};

/* One allocation of one process; see ipc_cache.h. Peers exchange these. */
struct smr_ipc_name {
	struct smr_cuda_handle handle;
	uint64_t process; /* a random number */
	uint64_t id;
	uint64_t base;
	uint64_t size;
};

struct smr_ipc_mapping {
	struct smr_ipc_name name; /* its size is 0 while the entry is free */
	uint64_t local;		  /* 0 if the handle could not be opened */
	uint64_t used_at;
	unsigned copies; /* that are reading it */
};

struct smr_gpu {
	struct smr_gpu *next;
	unsigned refs;
	int ordinal;
	int device;
	void *context;
	void *streams[SMR_STREAMS];

	pthread_mutex_t lock; /* for the rest */
	unsigned pinned_count;
	unsigned free_count;
	void *free_pinned[SMR_GPU_PINNED_COUNT];
	struct smr_ipc_mapping mappings[SMR_GPU_MAPPINGS];
	bool has_warned_of_ipc;
};

/*
 * Takes a reference to the GPU that has a buffer, or sets NULL for CUDA's host
 * memory. Logs any failure.
 */
int smr_gpu_get(const struct iovec *buffer, struct smr_gpu **gpu);
void smr_gpu_put(struct smr_gpu *gpu);

struct smr_gpu_scope {
	int cancel_state;
	bool is_pushed;
};

struct smr_gpu_scope smr_gpu_enter(const struct smr_gpu *gpu);
void smr_gpu_leave(const struct smr_gpu_scope *scope);

/* Makes the GPU's context current until the end of the enclosing block. */
#define SMR_ON_GPU(gpu)                                       \
	__attribute__((cleanup(smr_gpu_leave),                \
		       unused)) struct smr_gpu_scope scope_ = \
		smr_gpu_enter(gpu)

/* Copies, and waits for that. Logs a failure. */
bool smr_gpu_copy(struct smr_gpu *gpu, void *dst, const void *src, size_t len);

/* Waits for every asynchronous copy that has been started. */
void smr_gpu_drain(struct smr_gpu *gpu);

/* A buffer of SMR_GPU_PINNED_SIZE bytes, or NULL if none is free. */
void *smr_gpu_take_pinned(struct smr_gpu *gpu);
void smr_gpu_free_pinned(struct smr_gpu *gpu, void *pinned);

/* Asynchronous copies that end together: add some, submit, and then wait. */
struct smr_gpu_batch {
	struct smr_gpu *gpu;
	void *event; /* from the submission to the wait */
	uint8_t stream;
	bool failed; /* stays set */
};

void smr_gpu_batch_add(struct smr_gpu_batch *batch, void *dst, const void *src,
		       size_t len);
void smr_gpu_batch_submit(struct smr_gpu_batch *batch);
bool smr_gpu_batch_has_ended(const struct smr_gpu_batch *batch);

/* Returns whether all its copies so far succeeded. More may then be added. */
bool smr_gpu_batch_wait(struct smr_gpu_batch *batch);

#endif
