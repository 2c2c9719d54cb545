/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The part of the CUDA driver API that smr calls. It is declared here and
 * loaded at run time, so that neither the build nor the plugin needs CUDA.
 */
#ifndef SMR_MEM_HMEM_CUDA_API_H
#define SMR_MEM_HMEM_CUDA_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each has the value of the driver's constant of the same name, less SMR_. */
enum {
	SMR_CUDA_ERROR_NOT_READY = 600,
	SMR_CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
	SMR_CU_POINTER_ATTRIBUTE_SYNC_MEMOPS = 6,
	SMR_CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
	SMR_CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
	SMR_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
	SMR_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
	SMR_CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,
	SMR_CU_MEMORYTYPE_HOST = 1,
	SMR_CU_STREAM_NON_BLOCKING = 1,
	SMR_CU_EVENT_DISABLE_TIMING = 2,
	SMR_CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
};

struct smr_cuda_handle {
	char bytes[64];
};

/* Every call returns a CUresult, which is 0 for success. */
struct smr_cuda_api {
	int (*init)(unsigned flags);
	int (*error_name)(int result, const char **name);
	int (*device_get)(int *device, int ordinal);
	int (*context_retain)(void **context, int device);
	int (*context_release)(int device);
	int (*context_push)(void *context);
	int (*context_pop)(void **context);
	int (*pointer_get)(unsigned count, int *attributes, void **values,
			   uint64_t addr);
	int (*pointer_set)(const void *value, int attribute, uint64_t addr);
	int (*host_alloc)(void **addr, size_t len, unsigned flags);
	int (*host_free)(void *addr);
	int (*copy_async)(uint64_t dst, uint64_t src, size_t len, void *stream);
	int (*stream_create)(void **stream, unsigned flags);
	int (*stream_wait)(void *stream);
	int (*stream_destroy)(void *stream);
	int (*event_create)(void **event, unsigned flags);
	int (*event_record)(void *event, void *stream);
	int (*event_query)(void *event);
	int (*event_wait)(void *event);
	int (*event_destroy)(void *event);
	int (*ipc_get)(struct smr_cuda_handle *handle, uint64_t base);
	int (*ipc_open)(uint64_t *base, struct smr_cuda_handle handle,
			unsigned flags);
	int (*ipc_close)(uint64_t base);
};

extern struct smr_cuda_api smr_cuda;

/* Fills in smr_cuda and starts the driver. If that fails, it logs why. */
bool smr_cuda_load(void);

/* The driver's name for a CUresult. */
const char *smr_cuda_explain(int result);

/* What the driver knows of the allocation that holds an address. */
struct smr_cuda_allocation {
	unsigned type; /* 0 if the address is not CUDA's */
	unsigned is_managed;
	int ordinal;
	uint64_t id; /* never used again in this process */
	uint64_t base;
	size_t size;
};

int smr_cuda_describe(uint64_t addr, struct smr_cuda_allocation *allocation);

#endif
