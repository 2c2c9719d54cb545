/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/hmem/device.h"

#include "base/log.h"
#include "base/settings.h"
#include "mem/hmem/ipc_cache.h"
#include "util/fork_mutex.h"

#define DEVICES_MAX UINT8_MAX

struct device {
	struct smr_hmem *hmem; /* NULL while the number is free */
	enum fi_hmem_iface iface;
	uint32_t id;	     /* the application's */
	struct smr_gpu *gpu; /* NULL if it was registered under an override */
};

/* An entry in use is constant, so only a search needs the lock. */
DEFINE_FORK_MUTEX(devices)

static struct device devices[DEVICES_MAX + 1];

static bool has_override(const struct smr_hmem *hmem)
{
	/* Acquire, from smr_hmem_set_override(): the functions. */
	return atomic_load_explicit(&hmem->has_override, memory_order_acquire);
}

static bool are_same(const struct fi_hmem_override_ops *a,
		     const struct fi_hmem_override_ops *b)
{
	return a->copy_from_hmem_iov == b->copy_from_hmem_iov &&
	       a->copy_to_hmem_iov == b->copy_to_hmem_iov;
}

int smr_hmem_set_override(struct smr_hmem *hmem,
			  const struct fi_hmem_override_ops *ops)
{
	bool conflicts;

	if (!ops || ops->size < sizeof(*ops) || !ops->copy_from_hmem_iov ||
	    !ops->copy_to_hmem_iov) {
		SMR_WARN(DOMAIN, "set the size and both functions of struct "
				 "fi_hmem_override_ops\n");
		return -FI_EINVAL;
	}
	devices_lock();
	if (!has_override(hmem)) {
		hmem->override = *ops;
		/* Release, to has_override(). */
		atomic_store_explicit(&hmem->has_override, true,
				      memory_order_release);
	}
	conflicts = !are_same(&hmem->override, ops);
	devices_unlock();
	if (conflicts)
		SMR_WARN(DOMAIN, "the domain has other copy functions already; "
				 "open a new domain for these\n");
	return conflicts ? -FI_EBUSY : 0;
}

bool smr_hmem_uses_cuda(const struct smr_hmem *hmem)
{
	return smr_settings.cuda && !has_override(hmem);
}

/* Lists the GPUs of a domain's devices, and may free their numbers too. */
static int list_gpus(const struct smr_hmem *hmem, struct smr_gpu **gpus,
		     bool frees)
{
	int count = 0;

	devices_lock();
	for (int i = 1; i <= DEVICES_MAX; i++) {
		if (devices[i].hmem != hmem)
			continue;
		if (devices[i].gpu)
			gpus[count++] = devices[i].gpu;
		if (frees)
			devices[i] = (struct device){0};
	}
	devices_unlock();
	return count;
}

void smr_hmem_close(struct smr_hmem *hmem)
{
	struct smr_gpu *gpus[DEVICES_MAX];

	for (int i = list_gpus(hmem, gpus, true); i--;)
		smr_gpu_put(gpus[i]);
}

static int refuse_iface(enum fi_hmem_iface iface)
{
	char name[32];

	if (iface == FI_HMEM_CUDA)
		SMR_WARN(MR, "CUDA is off: set FI_SMR_CUDA=1, or give the "
			     "domain FI_SET_OPS_HMEM_OVERRIDE first\n");
	else
		SMR_WARN(MR,
			 "smr cannot copy memory of iface %d (%s) itself: give "
			 "the domain FI_SET_OPS_HMEM_OVERRIDE first\n",
			 iface,
			 fi_tostr_r(name, sizeof(name), &iface,
				    FI_TYPE_HMEM_IFACE));
	return -FI_ENOSYS;
}

/* The driver says where memory is: attr->device is often left at 0. */
static int find_gpu(const struct fi_mr_attr *attr, struct smr_gpu **found)
{
	bool is_first = true;
	int err = 0;

	for (size_t i = 0; i < attr->iov_count && !err; i++) {
		struct smr_gpu *gpu;

		if (!attr->mr_iov[i].iov_len)
			continue;
		err = smr_gpu_get(&attr->mr_iov[i], &gpu);
		if (!err && !is_first && gpu != *found) {
			SMR_WARN(MR, "a region lies on one device: register "
				     "these buffers separately\n");
			err = -FI_EINVAL;
		}
		if (is_first)
			*found = gpu;
		else
			smr_gpu_put(gpu);
		is_first = false;
	}
	return err;
}

/* Needs the lock. A new entry takes over the reference to the GPU. */
static uint8_t find_or_add(struct device *wanted)
{
	uint8_t free_number = 0;

	for (uint8_t i = DEVICES_MAX; i; i--) {
		const struct device *each = &devices[i];

		if (each->hmem == wanted->hmem && each->gpu == wanted->gpu &&
		    each->iface == wanted->iface && each->id == wanted->id)
			return i;
		if (!each->hmem)
			free_number = i;
	}
	if (free_number) {
		devices[free_number] = *wanted;
		wanted->gpu = NULL;
	}
	return free_number;
}

static int number(struct device *wanted, uint8_t *device)
{
	devices_lock();
	*device = find_or_add(wanted);
	devices_unlock();
	if (*device)
		return 0;
	SMR_WARN(MR,
		 "the domains of this process use %d devices between "
		 "them, which is the most; close a domain\n",
		 DEVICES_MAX);
	return -FI_ENOSPC;
}

int smr_device_find(struct smr_hmem *hmem, const struct fi_mr_attr *attr,
		    uint8_t *device)
{
	/* Every member of the union is an int, so the rest may be unset. */
	struct device wanted = {hmem, attr->iface, attr->device.cuda, NULL};
	bool is_overridden = has_override(hmem);
	int err = 0;

	*device = 0;
	if (attr->iface == FI_HMEM_SYSTEM)
		return 0;
	if (!is_overridden &&
	    (attr->iface != FI_HMEM_CUDA || !smr_settings.cuda))
		return refuse_iface(attr->iface);
	if (!is_overridden)
		err = find_gpu(attr, &wanted.gpu);
	if (!err && (is_overridden || wanted.gpu))
		err = number(&wanted, device);
	smr_gpu_put(wanted.gpu);
	return err;
}

static bool copied_all(const char *function, ssize_t result, size_t len)
{
	if (result < 0)
		SMR_WARN(EP_DATA, "the application's %s failed: %s\n", function,
			 fi_strerror((int) -result));
	else if ((size_t) result != len)
		SMR_WARN(EP_DATA,
			 "the application's %s copied %zd of %zu bytes; it "
			 "must copy all, and return that number\n",
			 function, result, len);
	return result >= 0 && (size_t) result == len;
}

bool smr_device_read(uint8_t device, void *dst, const struct iovec *src)
{
	DEFER_CANCEL();
	const struct device *at = &devices[device];

	if (!has_override(at->hmem))
		return smr_gpu_copy(at->gpu, dst, src->iov_base, src->iov_len);
	return copied_all(
		"copy_from_hmem_iov",
		at->hmem->override.copy_from_hmem_iov(
			dst, src->iov_len, at->iface, at->id, src, 1, 0),
		src->iov_len);
}

bool smr_device_write(uint8_t device, const struct iovec *dst, const void *src)
{
	DEFER_CANCEL();
	const struct device *at = &devices[device];

	if (!has_override(at->hmem))
		return smr_gpu_copy(at->gpu, dst->iov_base, src, dst->iov_len);
	return copied_all("copy_to_hmem_iov",
			  at->hmem->override.copy_to_hmem_iov(at->iface, at->id,
							      dst, 1, 0, src,
							      dst->iov_len),
			  dst->iov_len);
}

struct smr_gpu *smr_device_gpu(uint8_t device)
{
	return device && !has_override(devices[device].hmem) ?
		       devices[device].gpu :
		       NULL;
}

/* Copies may have begun before the domain got an override. */
void smr_device_drain(uint8_t device)
{
	if (devices[device].gpu)
		smr_gpu_drain(devices[device].gpu);
}

bool smr_hmem_expire(struct smr_hmem *hmem, uint64_t process, uint64_t before)
{
	struct smr_gpu *gpus[DEVICES_MAX];
	bool any_left = false;

	for (int i = list_gpus(hmem, gpus, false); i--;)
		any_left |= smr_ipc_expire(gpus[i], process, before);
	return any_left;
}
