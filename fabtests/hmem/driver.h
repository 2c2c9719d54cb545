/* SPDX-License-Identifier: BSD-2-Clause */
/* The CUDA driver's calls that smr or the tests make, as cuda.h has them. */
#ifndef FT_DRIVER_H
#define FT_DRIVER_H

#include <stddef.h>

typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct {
	char reserved[64];
} CUipcMemHandle;

enum {
	CUDA_ERROR_INVALID_VALUE = 1,
	CUDA_ERROR_OUT_OF_MEMORY = 2,
	CUDA_ERROR_NOT_INITIALIZED = 3,
	CUDA_ERROR_INVALID_DEVICE = 101,
	CUDA_ERROR_INVALID_CONTEXT = 201,
	CUDA_ERROR_MAP_FAILED = 205,
	CUDA_ERROR_ALREADY_MAPPED = 208,
	CUDA_ERROR_INVALID_HANDLE = 400,
	CUDA_ERROR_NOT_READY = 600,
	CUDA_ERROR_ILLEGAL_ADDRESS = 700,
	CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
	CU_MEM_ATTACH_GLOBAL = 1,
};

#pragma GCC visibility push(default)
int cuInit(unsigned flags);
int cuGetErrorName(int result, const char **name);
int cuDeviceGetCount(int *count);
int cuDeviceGet(int *device, int ordinal);
int cuDevicePrimaryCtxRetain(CUcontext *context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuCtxPushCurrent_v2(CUcontext context);
int cuCtxPopCurrent_v2(CUcontext *context);
int cuCtxGetCurrent(CUcontext *context);
int cuCtxSynchronize(void);

int cuMemAlloc_v2(CUdeviceptr *addr, size_t len);
int cuMemAllocManaged(CUdeviceptr *addr, size_t len, unsigned flags);
int cuMemFree_v2(CUdeviceptr addr);
int cuMemHostAlloc(void **addr, size_t len, unsigned flags);
int cuMemFreeHost(void *addr);
int cuPointerGetAttributes(unsigned count, int *attributes, void **values,
			   CUdeviceptr addr);
int cuPointerSetAttribute(const void *value, int attribute, CUdeviceptr addr);
int cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr addr);
int cuIpcOpenMemHandle_v2(CUdeviceptr *addr, CUipcMemHandle handle,
			  unsigned flags);
int cuIpcCloseMemHandle(CUdeviceptr addr);

int cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t len);
int cuMemcpyDtoD_v2(CUdeviceptr dst, CUdeviceptr src, size_t len);
int cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t len,
		  CUstream stream);
int cuStreamCreate(CUstream *stream, unsigned flags);
int cuStreamSynchronize(CUstream stream);
int cuStreamDestroy_v2(CUstream stream);
int cuEventCreate(CUevent *event, unsigned flags);
int cuEventRecord(CUevent event, CUstream stream);
int cuEventQuery(CUevent event);
int cuEventSynchronize(CUevent event);
int cuEventDestroy_v2(CUevent event);
#pragma GCC visibility pop

#endif
