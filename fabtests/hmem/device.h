/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device of a test, which FT_DEVICE chooses:
 *
 *	override  memory that only this file's copy functions can reach
 *	cuda      the stand-in driver; with FT_REAL_CUDA=1, the machine's own
 */
#ifndef FT_DEVICE_H
#define FT_DEVICE_H

#include "driver.h"
#include "harness/harness.h"
#include "standin.h"

#define DEVICE_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_HMEM)

/* As ft_main(). */
int device_main(int argc, char **argv, const struct ft_case *cases,
		size_t count);

/* Collective: as ft_join(), with FI_HMEM and the device ready for use. */
#define device_join(...) \
	FT_AT(device_connect(device_open(&(struct ft_options){__VA_ARGS__})))

/* The two halves of that. The second sets the override. */
struct ft_ep *device_open(const struct ft_options *options);
struct ft_ep *device_connect(struct ft_ep *ep);

bool device_is_cuda(void);
bool device_is_real(void);

/* Skips the case under the machine's own driver. */
struct standin *device_standin(void);

/* A call of the driver, which must succeed: CUDA(cuMemFree_v2, addr). */
#define CUDA(call, ...) \
	FT_EQ(((__typeof__(call) *) device_symbol(#call))(__VA_ARGS__), 0)
void *device_symbol(const char *name);

/* Makes a GPU current; the first is to begin with. Skips if there is none. */
void device_select(int ordinal);

void *device_alloc(size_t len);
void device_free(void *addr);

/* Either side may be host memory. */
void device_copy(void *dst, const void *src, size_t len);

/* Describes a buffer of the device, for fi_mr_regattr(). */
struct fi_mr_attr device_attr(const struct iovec *iov, uint64_t key);

extern struct fi_hmem_override_ops device_override;
extern _Atomic long device_override_calls;

/* The nth copy that smr makes from now on fails. */
void device_fail_copy(int nth);

/* Before the first open, starts FI_SMR_REPORT_FILE; then counts lines in it. */
void device_keep_report(void);
long device_reported(const char *text);

#endif
