/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Device memory (FI_HMEM): buffers that the processor must not touch.
 *
 * A registration gives such memory a device number, from 1, which vectors and
 * keys carry in a byte. The number stands for one device as one domain sees it,
 * and lasts until that domain closes. Its copies are made by the application's
 * functions once the domain has them, and until then by the CUDA driver.
 */
#ifndef SMR_MEM_HMEM_DEVICE_H
#define SMR_MEM_HMEM_DEVICE_H

#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <stdbool.h>

/* What an operation ends with when a copy to or from a device has failed. */
#define SMR_ECOPY FI_EIO

struct smr_gpu;

/* A domain's part. All zeros to begin with. */
struct smr_hmem {
	struct fi_hmem_override_ops override;
	_Atomic bool has_override;
};

/* Answers FI_SET_OPS_HMEM_OVERRIDE. */
int smr_hmem_set_override(struct smr_hmem *hmem,
			  const struct fi_hmem_override_ops *ops);

/* Whether the domain would call the CUDA driver for a CUDA buffer. */
bool smr_hmem_uses_cuda(const struct smr_hmem *hmem);

/* Frees the domain's device numbers. */
void smr_hmem_close(struct smr_hmem *hmem);

/* Numbers the device of a registration: 0 for host memory. Logs a refusal. */
int smr_device_find(struct smr_hmem *hmem, const struct fi_mr_attr *attr,
		    uint8_t *device);

/* These copy between a device's buffer and host memory, and log a failure. */
bool smr_device_read(uint8_t device, void *dst, const struct iovec *src);
bool smr_device_write(uint8_t device, const struct iovec *dst, const void *src);

/* The GPU, if the CUDA driver makes the copies. NULL for device 0. */
struct smr_gpu *smr_device_gpu(uint8_t device);

/* Waits for the device's asynchronous copies. */
void smr_device_drain(uint8_t device);

/* smr_ipc_expire() for each GPU that the domain has used. */
bool smr_hmem_expire(struct smr_hmem *hmem, uint64_t process, uint64_t before);

#endif
