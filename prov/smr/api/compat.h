/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_COMPAT_H
#define SMR_API_COMPAT_H

/*
 * One binary runs under every libfabric from 1.17 on, whichever headers built
 * it. Here is what some of those headers lack or deprecate.
 */

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdbool.h>

#define SMR_HEADER_VERSION FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)

/* Before this, the application's error entries and attributes are shorter. */
#define SMR_API_OLDEST FI_VERSION(1, 5)

#define SMR_PROV_SPECIFIC (1U << 31)

/* The fi_getinfo flag of a utility provider that looks for a core provider. */
#define SMR_GETINFO_LAYERING (1ULL << 59)

/* Deprecated in 2.x. */
#define SMR_MR_BASIC (1 << 0)
#define SMR_MR_SCALABLE (1 << 1)
#define SMR_REG_MR (1ULL << 59)

/* Added after 1.17. */
#define SMR_MR_DMABUF (1ULL << 40)
#define SMR_MR_SINGLE_USE (1ULL << 41)
#define SMR_PROGRESS_CONTROL_UNIFIED 3
#define SMR_CNTR_EVENTS_BYTES 1
#define SMR_SOCKADDR_IP 17

enum {
	SMR_OPT_CUDA_API_PERMITTED = 10, /* bool */
	SMR_OPT_SHARED_MEMORY_PERMITTED, /* bool */
	SMR_OPT_MAX_MSG_SIZE,		 /* size_t, as are the next seven */
	SMR_OPT_MAX_TAGGED_SIZE,
	SMR_OPT_MAX_RMA_SIZE,
	SMR_OPT_MAX_ATOMIC_SIZE,
	SMR_OPT_INJECT_MSG_SIZE,
	SMR_OPT_INJECT_TAGGED_SIZE,
	SMR_OPT_INJECT_RMA_SIZE,
	SMR_OPT_INJECT_ATOMIC_SIZE,
	SMR_OPT_FIREWALL_ADDR, /* bool */
};

/* A newer field exists only if both libfabric and the application know it. */
static inline bool smr_api_has(uint32_t api_version, int major, int minor)
{
	uint32_t needed = FI_VERSION(major, minor);

	return api_version >= needed && fi_version() >= needed;
}

/* What follows the last field that 1.17 has, pointer-aligned. */
#define SMR_TAIL(type, object, last)                                        \
	((type *) (void *) ((char *) &(object)->last +                      \
			    (sizeof((object)->last) + sizeof(void *) - 1) / \
				    sizeof(void *) * sizeof(void *)))

struct smr_domain_attr_tail {
	size_t max_ep_auth_key;	     /* 1.20 */
	uint32_t max_group_id;	     /* 2.0 */
	uint64_t max_cntr_value;     /* 2.5 */
	uint64_t max_err_cntr_value; /* 2.5 */
};

#define smr_domain_attr_tail(attr) \
	SMR_TAIL(struct smr_domain_attr_tail, attr, tclass)

struct smr_mr_attr_tail {
	void *hmem_data;	      /* 1.19 */
	size_t page_size;	      /* 1.22 */
	const struct fid_mr *base_mr; /* 2.0 */
	size_t sub_mr_cnt;	      /* 2.0 */
};

#define smr_mr_attr_tail(attr) SMR_TAIL(struct smr_mr_attr_tail, attr, device)

/* The AV calls of 1.20. Set the last one as .SMR_AV_SET_USER_ID. */
struct smr_ops_av {
	struct fi_ops_av ops;
#if SMR_HEADER_VERSION < FI_VERSION(1, 20)
	void (*auth_key_calls[2])(void); /* callers check these for NULL */
	int (*set_user_id)(struct fid_av *av, fi_addr_t addr, fi_addr_t user_id,
			   uint64_t flags);
#define SMR_AV_SET_USER_ID set_user_id
#else
#define SMR_AV_SET_USER_ID ops.set_user_id
#endif
};

/*
 * Headers after 2.6 call one slot past the domain, endpoint, CQ and counter
 * tables without checking their size. Define those four tables as
 *
 *	static SMR_WITH_SPARE(fi_ops_cq) table = {{...}, smr_no_spare};
 *
 * and hand out &table.ops.
 */
#define SMR_WITH_SPARE(type)        \
	struct {                    \
		struct type ops;    \
		int (*spare)(void); \
	}

#endif
