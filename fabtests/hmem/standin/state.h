/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of the stand-in driver share. */
#ifndef FT_STANDIN_STATE_H
#define FT_STANDIN_STATE_H

#include "../driver.h"
#include "../standin.h"

#define GPUS 2

struct CUctx_st {
	int ordinal;
	int refs;
};

__attribute__((visibility("default"))) extern struct standin cuda_standin;

/* Aborts unless the rule is kept. */
void require(bool is_kept, const char *rule);

/* Takes the one lock. False if this process has not called cuInit. */
bool enter(void);
void leave(const bool *entered);

#define ENTER()                                                  \
	__attribute__((cleanup(leave))) bool entered_ = enter(); \
	if (!entered_)                                           \
	return CUDA_ERROR_NOT_INITIALIZED

/* The thread's context, which it must have. */
CUcontext current(void);

/* Where the processor finds a range, or NULL if it overruns an allocation. */
char *resolve(CUdeviceptr addr, size_t len, bool *is_pinned);

/* Whether an unfinished copy uses any of these bytes. */
bool is_being_copied(const char *bytes, size_t len);

#endif
