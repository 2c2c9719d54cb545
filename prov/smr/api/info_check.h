/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_INFO_CHECK_H
#define SMR_API_INFO_CHECK_H

#include <stdbool.h>

#include <rdma/fabric.h>
#include <rdma/providers/fi_log.h>

/* Checks hints and infos against what smr supports. */

/* The type of an endpoint that is opened from this info. */
static inline enum fi_ep_type smr_info_ep_type(const struct fi_info *info)
{
	return info->ep_attr && info->ep_attr->type ? info->ep_attr->type :
						      FI_EP_RDM;
}

/*
 * Applications rewrite an info before fi_endpoint. Gives -FI_EINVAL, and logs
 * why, if it now asks for what smr lacks. Any attribute may be NULL or zero.
 */
int smr_info_check_endpoint(const struct fi_info *info);

/* Whether smr can give what is asked. If not, logs the reason at that level. */
bool smr_info_fits(const struct fi_info *asked, uint32_t api_version,
		   enum fi_log_level level);
bool smr_info_fits_api(uint32_t api_version, enum fi_log_level level);
bool smr_info_fits_fabric(const struct fi_fabric_attr *asked,
			  enum fi_log_level level);
bool smr_info_fits_domain(const struct fi_domain_attr *asked,
			  enum fi_log_level level);

#endif
