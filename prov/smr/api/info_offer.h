/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_INFO_OFFER_H
#define SMR_API_INFO_OFFER_H

/* What smr supports, from which fi_getinfo builds its answers. */

#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>
#include <stdbool.h>

#define SMR_FABRIC_NAME "smr"
#define SMR_DOMAIN_NAME "smr"

extern const struct fi_tx_attr smr_offer_tx;
extern const struct fi_rx_attr smr_offer_rx;
extern const struct fi_ep_attr smr_offer_ep;
extern const struct fi_domain_attr smr_offer_domain;

static inline uint64_t smr_offer_caps(void)
{
	return smr_offer_tx.caps | smr_offer_rx.caps | smr_offer_domain.caps;
}

static inline bool smr_offer_shares_rx(const struct fi_info *hints)
{
	return hints && hints->ep_attr &&
	       hints->ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT;
}

/* Fills in a new info, except for addresses, from checked hints or NULL. */
int smr_offer_narrow(struct fi_info *info, const struct fi_info *hints,
		     uint32_t api_version);

/* Capabilities with what they imply: directions, and everything for zero. */
uint64_t smr_info_caps(uint64_t asked);

#endif
