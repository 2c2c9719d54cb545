/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FT_ENDPOINT_H
#define FT_ENDPOINT_H

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "completion.h"

#define FT_API FI_VERSION(1, 17)
#define FT_NAME_SIZE 64

enum ft_counter {
	FT_SENDS,
	FT_RECVS,
	FT_READS,
	FT_WRITES,
	FT_REMOTE_READS,
	FT_REMOTE_WRITES,
	FT_COUNTERS,
};

/* Zero leaves a choice to the provider, unless a default is given here. */
struct ft_options {
	uint64_t caps;	      /* FI_MSG | FI_TAGGED */
	enum fi_ep_type type; /* FI_EP_RDM */
	uint32_t addr_format;
	enum fi_threading threading;
	enum fi_progress progress;
	enum fi_av_type av_type;
	int mr_mode;
	uint64_t order;
	uint64_t tx_op_flags, rx_op_flags;
	size_t tx_size, rx_size;
	enum fi_cq_format cq_format; /* FI_CQ_FORMAT_TAGGED */
	size_t cq_size;
	enum fi_wait_obj wait; /* of queues and counters; FI_WAIT_NONE */
	uint64_t selective;    /* FI_TRANSMIT, FI_RECV */
	uint64_t counters;     /* one for each of FI_SEND ... FI_REMOTE_WRITE */
	const char *name;      /* for fi_setname */
	struct ft_ep *sibling; /* shares its fabric, domain and AV */
	struct fi_info *info;  /* taken over, instead of asking fi_getinfo */
	bool disabled;	       /* the caller enables it */
};

struct ft_ep {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_eq *eq; /* of FI_EP_MSG */
	struct fid_ep *fid;
	struct ft_cq tx, rx;
	struct fid_cntr *cntr[FT_COUNTERS];
	char name[FT_NAME_SIZE];
	bool owns_domain;
	struct fid_mr **regions;
	size_t region_count;
};

/* As in ft_open(.caps = FI_RMA); ft_open(0) takes every default. */
#define ft_open(...) FT_AT(ft_ep_open(&(struct ft_options){__VA_ARGS__}))

/* Collective: opens an endpoint whose AV has rank N's at address N. */
#define ft_join(...) ft_ep_connect(ft_open(__VA_ARGS__))

#define ft_insert(ep, name) FT_AT(ft_ep_insert(ep, name))

/* Registers memory until ft_close(). */
#define ft_register(ep, buf, len, access, key) \
	FT_AT(ft_ep_register(ep, buf, len, access, key))

/* Closes all that ft_open() made. Close and clear a member to keep it out. */
#define ft_close(ep) FT_AT(ft_ep_close(ep))

/* Repeats a call while it gives -FI_EAGAIN, and yields what it gives then. */
#define FT_RETRY(call)                                        \
	({                                                    \
		ssize_t ft_ret_;                              \
		while ((ft_ret_ = FT_AT(call)) == -FI_EAGAIN) \
			ft_progress();                        \
		ft_ret_;                                      \
	})
#define FT_POST(call) ft_check_return(FT_RETRY(call), 0, #call)

/*
 * Polls the endpoints that this thread drives, taking no completion, and lets
 * other ranks run. False if it drives none.
 */
bool ft_progress(void);

/* A thread starts out driving the endpoints that it opened. */
void ft_drive(struct ft_ep *ep, bool on);
void ft_drive_none(void);

/* The hints that ft_open() would use; the caller frees them. */
struct fi_info *ft_hints(const struct ft_options *options);

/* Writes an address that only this run of the case uses, on every rank. */
void ft_name(char name[FT_NAME_SIZE], const char *label);

struct ft_ep *ft_ep_open(const struct ft_options *options);
struct ft_ep *ft_ep_connect(struct ft_ep *ep);
fi_addr_t ft_ep_insert(struct ft_ep *ep, const char *name);
struct fid_mr *ft_ep_register(struct ft_ep *ep, void *buf, size_t len,
			      uint64_t access, uint64_t key);
void ft_ep_close(struct ft_ep *ep);
void ft_close_all(void);

#endif
