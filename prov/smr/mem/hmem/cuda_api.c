/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/hmem/cuda_api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "base/log.h"
#include "util/compiler.h"

#define LIBRARY "libcuda.so.1"

struct smr_cuda_api smr_cuda;

/* cuda.h renames some calls to _v2; the plain names are older interfaces. */
static const struct {
	const char *name;
	void *slot;
} symbols[] = {
	{"cuInit", &smr_cuda.init},
	{"cuGetErrorName", &smr_cuda.error_name},
	{"cuDeviceGet", &smr_cuda.device_get},
	{"cuDevicePrimaryCtxRetain", &smr_cuda.context_retain},
	{"cuDevicePrimaryCtxRelease_v2", &smr_cuda.context_release},
	{"cuCtxPushCurrent_v2", &smr_cuda.context_push},
	{"cuCtxPopCurrent_v2", &smr_cuda.context_pop},
	{"cuPointerGetAttributes", &smr_cuda.pointer_get},
	{"cuPointerSetAttribute", &smr_cuda.pointer_set},
	{"cuMemHostAlloc", &smr_cuda.host_alloc},
	{"cuMemFreeHost", &smr_cuda.host_free},
	{"cuMemcpyAsync", &smr_cuda.copy_async},
	{"cuStreamCreate", &smr_cuda.stream_create},
	{"cuStreamSynchronize", &smr_cuda.stream_wait},
	{"cuStreamDestroy_v2", &smr_cuda.stream_destroy},
	{"cuEventCreate", &smr_cuda.event_create},
	{"cuEventRecord", &smr_cuda.event_record},
	{"cuEventQuery", &smr_cuda.event_query},
	{"cuEventSynchronize", &smr_cuda.event_wait},
	{"cuEventDestroy_v2", &smr_cuda.event_destroy},
	{"cuIpcGetMemHandle", &smr_cuda.ipc_get},
	{"cuIpcOpenMemHandle_v2", &smr_cuda.ipc_open},
	{"cuIpcCloseMemHandle", &smr_cuda.ipc_close},
};

static char failure[400];

/* The library stays loaded: the driver has threads of its own. */
static void load(void)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	int result;

	if (!library) {
		snprintf(failure, sizeof(failure), "%s",
			 smr_quote(dlerror(), SIZE_MAX).text);
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(symbols); i++) {
		void *call = dlsym(library, symbols[i].name);

		if (!call) {
			snprintf(failure, sizeof(failure), LIBRARY " lacks %s",
				 symbols[i].name);
			return;
		}
		__builtin_memcpy(symbols[i].slot, &call, sizeof(call));
	}
	result = smr_cuda.init(0);
	if (result)
		snprintf(failure, sizeof(failure), "cuInit gave %s",
			 smr_cuda_explain(result));
}

bool smr_cuda_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	if (*failure)
		SMR_WARN(MR,
			 "cannot use CUDA: %s; install an NVIDIA driver for "
			 "CUDA 11.1 or later\n",
			 failure);
	return !*failure;
}

const char *smr_cuda_explain(int result)
{
	const char *name = NULL;

	return !smr_cuda.error_name(result, &name) && name ? name :
							     "an unknown error";
}

int smr_cuda_describe(uint64_t addr, struct smr_cuda_allocation *allocation)
{
	int attributes[] = {SMR_CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
			    SMR_CU_POINTER_ATTRIBUTE_IS_MANAGED,
			    SMR_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
			    SMR_CU_POINTER_ATTRIBUTE_BUFFER_ID,
			    SMR_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
			    SMR_CU_POINTER_ATTRIBUTE_RANGE_SIZE};
	void *values[] = {&allocation->type,	&allocation->is_managed,
			  &allocation->ordinal, &allocation->id,
			  &allocation->base,	&allocation->size};

	*allocation = (struct smr_cuda_allocation){0};
	return smr_cuda.pointer_get(ARRAY_SIZE(attributes), attributes, values,
				    addr);
}
