/* SPDX-License-Identifier: BSD-2-Clause */
/* The stand-in driver's start, devices and contexts. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "state.h"

#define STACK_MAX 8

struct standin cuda_standin;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t started_in; /* a forked child cannot use it */
static struct CUctx_st primaries[GPUS] = {{.ordinal = 0}, {.ordinal = 1}};
static _Thread_local CUcontext stack[STACK_MAX];
static _Thread_local int depth;

void require(bool is_kept, const char *rule)
{
	if (is_kept)
		return;
	fprintf(stderr, "a rule of CUDA is broken: %s\n", rule);
	abort();
}

bool enter(void)
{
	pthread_mutex_lock(&lock);
	cuda_standin.calls++;
	return started_in == getpid();
}

void leave(const bool *entered)
{
	pthread_mutex_unlock(&lock);
}

CUcontext current(void)
{
	require(depth, "this call needs a current context");
	require(stack[depth - 1]->refs, "a released context is not used");
	return stack[depth - 1];
}

int cuInit(unsigned flags)
{
	bool is_started;

	require(!flags, "cuInit takes no flags");
	pthread_mutex_lock(&lock);
	if (!started_in)
		started_in = getpid();
	is_started = started_in == getpid();
	pthread_mutex_unlock(&lock);
	return is_started ? 0 : CUDA_ERROR_NOT_INITIALIZED;
}

#define NAME(result)             \
	case result:             \
		*name = #result; \
		return 0

int cuGetErrorName(int result, const char **name)
{
	switch (result) {
		NAME(CUDA_ERROR_INVALID_VALUE);
		NAME(CUDA_ERROR_NOT_INITIALIZED);
		NAME(CUDA_ERROR_MAP_FAILED);
		NAME(CUDA_ERROR_ALREADY_MAPPED);
		NAME(CUDA_ERROR_INVALID_HANDLE);
		NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
	default:
		*name = NULL;
		return CUDA_ERROR_INVALID_VALUE;
	}
}

int cuDeviceGetCount(int *count)
{
	ENTER();
	*count = GPUS;
	return 0;
}

int cuDeviceGet(int *device, int ordinal)
{
	ENTER();
	*device = ordinal;
	return ordinal >= 0 && ordinal < GPUS ? 0 : CUDA_ERROR_INVALID_DEVICE;
}

int cuDevicePrimaryCtxRetain(CUcontext *context, int device)
{
	ENTER();
	if (device < 0 || device >= GPUS)
		return CUDA_ERROR_INVALID_DEVICE;
	*context = &primaries[device];
	primaries[device].refs++;
	return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device)
{
	ENTER();
	require(device >= 0 && device < GPUS && primaries[device].refs,
		"only a retained context is released");
	primaries[device].refs--;
	return 0;
}

int cuCtxPushCurrent_v2(CUcontext context)
{
	ENTER();
	require(context && context->refs, "only a live context is pushed");
	require(depth < STACK_MAX, "each push has its pop");
	stack[depth++] = context;
	return 0;
}

int cuCtxPopCurrent_v2(CUcontext *context)
{
	ENTER();
	require(depth, "each pop has its push");
	*context = stack[--depth];
	return 0;
}

int cuCtxGetCurrent(CUcontext *context)
{
	ENTER();
	*context = depth ? stack[depth - 1] : NULL;
	return 0;
}
