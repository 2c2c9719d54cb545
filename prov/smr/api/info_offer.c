/* SPDX-License-Identifier: BSD-2-Clause */
#include "api/info_offer.h"

#include <limits.h>
#include <rdma/fi_errno.h>
#include <string.h>

#include "api/cm_sock.h"
#include "api/compat.h"
#include "base/limits.h"
#include "base/settings.h"
#include "core/mpich.h"

#define MESSAGE_KINDS (FI_MSG | FI_TAGGED)
#define MEMORY_KINDS (FI_RMA | FI_ATOMIC)
#define KINDS (MESSAGE_KINDS | MEMORY_KINDS)
#define MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define MEMORY_DIRECTIONS \
	(FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

/* These cost nothing. The others stop RMA from passing queued commands. */
#define FREE_ORDERS                                                 \
	(FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | \
	 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
#define ALL_ORDERS                                                   \
	(FREE_ORDERS | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS |  \
	 FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_WAS | FI_ORDER_SAR | \
	 FI_ORDER_SAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |        \
	 FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW)

/* Only memory and descriptors limit the number of objects. */
#define MANY 65536

const struct fi_tx_attr smr_offer_tx = {
	.caps = KINDS | FI_SEND | FI_READ | FI_WRITE | FI_RMA_PMEM | FI_FENCE |
		FI_TRIGGER | FI_NAMED_RX_CTX | FI_HMEM,
	.op_flags = FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE |
		    FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE |
		    FI_MATCH_COMPLETE,
	.msg_order = ALL_ORDERS,
	.size = SMR_TX_SIZE_MAX,
	.iov_limit = SMR_IOV_LIMIT,
	.rma_iov_limit = SMR_IOV_LIMIT,
};

const struct fi_rx_attr smr_offer_rx = {
	.caps = KINDS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE |
		FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR |
		FI_RMA_EVENT | FI_RMA_PMEM | FI_TRIGGER | FI_HMEM,
	.op_flags = FI_COMPLETION | FI_MULTI_RECV,
	.msg_order = ALL_ORDERS,
	.size = SMR_RX_SIZE_MAX,
	.iov_limit = SMR_IOV_LIMIT,
};

const struct fi_ep_attr smr_offer_ep = {
	.type = FI_EP_RDM,
	/* Not FI_PROTO_SHM, which would promise to talk to the shm provider. */
	.protocol = SMR_PROV_SPECIFIC | 's' << 16 | 'm' << 8 | 'r',
	.protocol_version = 1,
	.max_msg_size = SSIZE_MAX,
	.max_order_raw_size = SSIZE_MAX,
	.max_order_war_size = SSIZE_MAX,
	.max_order_waw_size = SSIZE_MAX,
	/* 64 fields of one bit, which serves any format that is asked for. */
	.mem_tag_format = 0xaaaaaaaaaaaaaaaa,
	.tx_ctx_cnt = SMR_CONTEXTS_MAX,
	.rx_ctx_cnt = SMR_CONTEXTS_MAX,
};

/* Its enumerations are the defaults: every other value is served too. */
const struct fi_domain_attr smr_offer_domain = {
	.threading = FI_THREAD_SAFE,
	.control_progress = FI_PROGRESS_AUTO,
	.data_progress = FI_PROGRESS_MANUAL,
	.resource_mgmt = FI_RM_ENABLED,
	.mr_key_size = sizeof(uint64_t),
	.cq_data_size = sizeof(uint64_t),
	.cq_cnt = MANY,
	.ep_cnt = MANY,
	.tx_ctx_cnt = MANY,
	.rx_ctx_cnt = MANY,
	.max_ep_tx_ctx = SMR_CONTEXTS_MAX,
	.max_ep_rx_ctx = SMR_CONTEXTS_MAX,
	.max_ep_stx_ctx = MANY,
	.max_ep_srx_ctx = MANY,
	.cntr_cnt = MANY,
	.mr_iov_limit = SMR_IOV_LIMIT,
	.caps = FI_LOCAL_COMM | FI_AV_USER_ID | FI_SHARED_AV,
	.max_err_data = SMR_CM_DATA_MAX,
	.mr_cnt = SMR_MR_MAX,
};

#define ASKED(hints, attr, field) \
	((hints) && (hints)->attr ? (hints)->attr->field : 0)
#define ASKED_OR(hints, attr, field, fallback) \
	(ASKED(hints, attr, field) ? (hints)->attr->field : (fallback))

/* For a field in which the offer stands for "no limit". */
#define RAISE_TO_HINT(info, hints, attr, field) \
	((info)->attr->field =                  \
		 MAX((info)->attr->field, ASKED(hints, attr, field)))

uint64_t smr_info_caps(uint64_t asked)
{
	uint64_t caps = asked & smr_offer_caps();

	/* These two change what a program must do, so they must be asked for.
	 */
	if (!asked)
		return smr_offer_caps() & ~(FI_SOURCE_ERR | FI_HMEM);
	if (!(caps & KINDS))
		caps |= KINDS;
	if (caps & MESSAGE_KINDS && !(caps & MESSAGE_DIRECTIONS))
		caps |= MESSAGE_DIRECTIONS;
	if (caps & MEMORY_KINDS && !(caps & MEMORY_DIRECTIONS))
		caps |= MEMORY_DIRECTIONS;
	if (caps & MESSAGE_KINDS && caps & FI_RECV)
		caps |= FI_MULTI_RECV;
	if (caps & FI_SOURCE_ERR)
		caps |= FI_SOURCE;
	return caps | FI_FENCE | FI_LOCAL_COMM;
}

/* Host memory requires no mr_mode bit, but a legacy mode is honoured. */
static int mr_mode_for(int offered)
{
	int legacy = offered & ~FI_MR_LOCAL;

	return legacy == SMR_MR_BASIC || legacy == SMR_MR_SCALABLE ? legacy : 0;
}

/* The tx or rx caps: from their own hint if given, else from the info's. */
static uint64_t side_caps(uint64_t asked, uint64_t whole, uint64_t offer)
{
	if (!asked)
		return whole & offer;
	if (!(asked & KINDS))
		asked |= whole & KINDS;
	return smr_info_caps(asked) & offer;
}

static void narrow_caps(struct fi_info *info, const struct fi_info *hints)
{
	uint64_t caps = smr_info_caps(hints ? hints->caps : 0) |
			ASKED(hints, domain_attr, caps);

	if (smr_offer_shares_rx(hints))
		caps &= ~FI_DIRECTED_RECV;
	info->tx_attr->caps =
		side_caps(ASKED(hints, tx_attr, caps), caps, smr_offer_tx.caps);
	info->rx_attr->caps =
		side_caps(ASKED(hints, rx_attr, caps), caps, smr_offer_rx.caps);
	info->domain_attr->caps = caps & smr_offer_domain.caps;
	info->caps = caps | info->tx_attr->caps | info->rx_attr->caps;
	if (info->caps & FI_HMEM)
		info->domain_attr->mr_mode |= FI_MR_HMEM;
}

static void narrow_queues(struct fi_info *info, const struct fi_info *hints)
{
	struct fi_tx_attr *tx = info->tx_attr;
	struct fi_rx_attr *rx = info->rx_attr;

	*tx = smr_offer_tx;
	*rx = smr_offer_rx;
	tx->op_flags = ASKED(hints, tx_attr, op_flags);
	rx->op_flags = ASKED(hints, rx_attr, op_flags);
	tx->size = ASKED_OR(hints, tx_attr, size, smr_settings.tx_size);
	rx->size = ASKED_OR(hints, rx_attr, size, smr_settings.rx_size);
	tx->inject_size = smr_settings.inject_size;
	tx->tclass = ASKED(hints, tx_attr, tclass);
	/* The sender keeps the order, whichever side asked for it. */
	if (hints)
		tx->msg_order = FREE_ORDERS | ASKED(hints, tx_attr, msg_order) |
				ASKED(hints, rx_attr, msg_order);
	rx->msg_order = tx->msg_order;
}

/* libfabric allocated the result, and may be older than our headers. */
#define COPY_THROUGH(to, from, last)                                  \
	memcpy(to, from,                                              \
	       (const char *) &(from)->last - (const char *) (from) + \
		       sizeof((from)->last))

static void narrow_domain(struct fi_domain_attr *attr,
			  const struct fi_info *hints, uint32_t api_version)
{
	COPY_THROUGH(attr, &smr_offer_domain, tclass);
	attr->threading =
		ASKED_OR(hints, domain_attr, threading, attr->threading);
	attr->control_progress = ASKED_OR(hints, domain_attr, control_progress,
					  attr->control_progress);
	attr->data_progress = ASKED_OR(hints, domain_attr, data_progress,
				       attr->data_progress);
	/* FI_AV_UNSPEC says that either type will do. */
	attr->av_type = ASKED(hints, domain_attr, av_type);
	attr->mr_mode = mr_mode_for(ASKED(hints, domain_attr, mr_mode));
	attr->tclass = ASKED(hints, domain_attr, tclass);
	if (smr_api_has(api_version, 2, 5)) {
		smr_domain_attr_tail(attr)->max_cntr_value = UINT64_MAX;
		smr_domain_attr_tail(attr)->max_err_cntr_value = UINT64_MAX;
	}
}

static void widen_sizes(struct fi_info *info, const struct fi_info *hints)
{
	RAISE_TO_HINT(info, hints, ep_attr, max_msg_size);
	RAISE_TO_HINT(info, hints, ep_attr, max_order_raw_size);
	RAISE_TO_HINT(info, hints, ep_attr, max_order_war_size);
	RAISE_TO_HINT(info, hints, ep_attr, max_order_waw_size);
}

static void widen_counts(struct fi_info *info, const struct fi_info *hints)
{
	RAISE_TO_HINT(info, hints, domain_attr, cq_cnt);
	RAISE_TO_HINT(info, hints, domain_attr, ep_cnt);
	RAISE_TO_HINT(info, hints, domain_attr, tx_ctx_cnt);
	RAISE_TO_HINT(info, hints, domain_attr, rx_ctx_cnt);
	RAISE_TO_HINT(info, hints, domain_attr, max_ep_stx_ctx);
	RAISE_TO_HINT(info, hints, domain_attr, max_ep_srx_ctx);
	RAISE_TO_HINT(info, hints, domain_attr, cntr_cnt);
}

int smr_offer_narrow(struct fi_info *info, const struct fi_info *hints,
		     uint32_t api_version)
{
	COPY_THROUGH(info->ep_attr, &smr_offer_ep, auth_key_size);
	if (smr_mpich_owns_tag_format(
		    ASKED_OR(hints, ep_attr, mem_tag_format, 0)))
		info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
	info->ep_attr->tx_ctx_cnt = ASKED_OR(hints, ep_attr, tx_ctx_cnt, 1);
	info->ep_attr->rx_ctx_cnt = ASKED_OR(hints, ep_attr, rx_ctx_cnt, 1);
	narrow_queues(info, hints);
	narrow_domain(info->domain_attr, hints, api_version);
	narrow_caps(info, hints);
	widen_sizes(info, hints);
	widen_counts(info, hints);

	/* libfabric adds the provider's name and versions. */
	info->fabric_attr->name = strdup(SMR_FABRIC_NAME);
	info->domain_attr->name = strdup(SMR_DOMAIN_NAME);
	if (!info->fabric_attr->name || !info->domain_attr->name)
		return -FI_ENOMEM;
	return 0;
}
