/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Checks hints, and infos from the application, against info_offer.c. Zero asks
 * for nothing. Mode bits never fail, but for FI_MR_HMEM; nor do sizes and
 * counts that only memory limits, or a larger key size.
 */
#include <inttypes.h>
#include <link.h>
#include <rdma/fi_errno.h>
#include <string.h>

#include "api/addr.h"
#include "api/compat.h"
#include "api/info_check.h"
#include "api/info_offer.h"
#include "base/log.h"
#include "base/settings.h"

#define REFUSE(level, ...) SMR_LOG(level, CORE, __VA_ARGS__)

static bool fits_limit(enum fi_log_level level, const char *what,
		       uint64_t asked, uint64_t most)
{
	if (asked <= most)
		return true;
	REFUSE(level,
	       "%s is %" PRIu64 ", but smr supports at most %" PRIu64 "\n",
	       what, asked, most);
	return false;
}

static bool fits_bits(enum fi_log_level level, const char *what, uint64_t asked,
		      uint64_t offered, enum fi_type type)
{
	uint64_t lacking = asked & ~offered;
	char names[512];

	if (!lacking)
		return true;
	REFUSE(level, "%s has bits that smr lacks: %#" PRIx64 " [%s]\n", what,
	       lacking, fi_tostr_r(names, sizeof(names), &lacking, type));
	return false;
}

static bool fits_enum(enum fi_log_level level, const char *what, uint32_t asked,
		      uint32_t offered, enum fi_type type)
{
	char theirs[64], ours[64];

	if (!asked || asked == offered)
		return true;
	REFUSE(level, "%s is %s (%#x), but smr has only %s (%#x)\n", what,
	       fi_tostr_r(theirs, sizeof(theirs), &asked, type), asked,
	       fi_tostr_r(ours, sizeof(ours), &offered, type), offered);
	return false;
}

static bool fits_name(enum fi_log_level level, const char *what,
		      const char *asked, const char *ours)
{
	if (!asked || !strcasecmp(asked, ours))
		return true;
	REFUSE(level, "%s is %s, but smr's is \"%s\"\n", what,
	       smr_quote(asked, SIZE_MAX).text, ours);
	return false;
}

/* FI_REMOTE_COMM passes here: is_selected() in info.c decides on it. */
static bool fits_caps(enum fi_log_level level, const char *what, uint64_t asked)
{
	return fits_bits(level, what, asked, smr_offer_caps() | FI_REMOTE_COMM,
			 FI_TYPE_CAPS);
}

/* Each checks a field of "asked" against the same field of the offer. */
#define LIMIT(attr, field)                                      \
	fits_limit(level, #attr "_attr->" #field, asked->field, \
		   smr_offer_##attr.field)
#define BITS(attr, field, type)                                \
	fits_bits(level, #attr "_attr->" #field, asked->field, \
		  smr_offer_##attr.field, FI_TYPE_##type)
#define MODEL(field, last) \
	fits_limit(level, "domain_attr->" #field, asked->field, last)

static bool fits_tx(const struct fi_tx_attr *asked, enum fi_log_level level)
{
	return !asked ||
	       (fits_caps(level, "tx_attr->caps", asked->caps) &&
		BITS(tx, op_flags, OP_FLAGS) &&
		BITS(tx, msg_order, MSG_ORDER) &&
		BITS(tx, comp_order, MSG_ORDER) && LIMIT(tx, size) &&
		LIMIT(tx, iov_limit) && LIMIT(tx, rma_iov_limit) &&
		fits_limit(level, "tx_attr->inject_size (FI_SMR_INJECT_SIZE)",
			   asked->inject_size, smr_settings.inject_size));
}

static bool fits_rx(const struct fi_rx_attr *asked, enum fi_log_level level)
{
	return !asked || (fits_caps(level, "rx_attr->caps", asked->caps) &&
			  BITS(rx, op_flags, OP_FLAGS) &&
			  BITS(rx, msg_order, MSG_ORDER) &&
			  BITS(rx, comp_order, MSG_ORDER) && LIMIT(rx, size) &&
			  LIMIT(rx, iov_limit));
}

#define CONTEXTS(field) (asked->field == FI_SHARED_CONTEXT || LIMIT(ep, field))

static bool fits_type(enum fi_ep_type asked, enum fi_log_level level)
{
	if (asked == FI_EP_UNSPEC || asked == FI_EP_RDM || asked == FI_EP_MSG ||
	    asked == FI_EP_DGRAM)
		return true;
	REFUSE(level,
	       "ep_attr->type is %d, but smr has only FI_EP_RDM, FI_EP_MSG "
	       "and FI_EP_DGRAM\n",
	       asked);
	return false;
}

static bool fits_format(uint32_t asked, enum fi_log_level level)
{
	if (!asked || asked == FI_ADDR_STR || smr_format_is_socket(asked))
		return true;
	REFUSE(level,
	       "addr_format is %#x, but smr has only FI_ADDR_STR, FI_SOCKADDR, "
	       "FI_SOCKADDR_IP, FI_SOCKADDR_IN and FI_SOCKADDR_IN6\n",
	       asked);
	return false;
}

static bool fits_shared_rx(const struct fi_info *asked, enum fi_log_level level)
{
	if (!smr_offer_shares_rx(asked) || !(asked->caps & FI_DIRECTED_RECV))
		return true;
	REFUSE(level, "caps has FI_DIRECTED_RECV, which a shared receive "
		      "context lacks\n");
	return false;
}

static int is_open_mpi(struct dl_phdr_info *library, size_t size, void *arg)
{
	return strstr(library->dlpi_name, "/libopen-pal.") != NULL;
}

/*
 * Open MPI always asks for FI_HMEM, and sets no copy functions. Refused, it
 * copies device buffers itself; granted, it would fail at the first of them.
 */
static bool fits_hmem(const struct fi_info *asked, enum fi_log_level level)
{
	uint64_t caps = asked->caps |
			(asked->tx_attr ? asked->tx_attr->caps : 0) |
			(asked->rx_attr ? asked->rx_attr->caps : 0);

	if (!(caps & FI_HMEM))
		return true;
	if (!asked->domain_attr ||
	    !(asked->domain_attr->mr_mode & FI_MR_HMEM)) {
		REFUSE(level, "caps has FI_HMEM, which needs FI_MR_HMEM in "
			      "domain_attr->mr_mode\n");
		return false;
	}
	if (smr_settings.cuda || !dl_iterate_phdr(is_open_mpi, NULL))
		return true;
	REFUSE(level, "caps has FI_HMEM, which Open MPI gets only with "
		      "FI_SMR_CUDA=1\n");
	return false;
}

static bool fits_ep(const struct fi_ep_attr *asked, enum fi_log_level level)
{
	return !asked || (fits_type(asked->type, level) &&
			  fits_enum(level, "ep_attr->protocol", asked->protocol,
				    smr_offer_ep.protocol, FI_TYPE_PROTOCOL) &&
			  LIMIT(ep, protocol_version) && CONTEXTS(tx_ctx_cnt) &&
			  CONTEXTS(rx_ctx_cnt) && LIMIT(ep, auth_key_size));
}

bool smr_info_fits_domain(const struct fi_domain_attr *asked,
			  enum fi_log_level level)
{
	return !asked ||
	       (fits_name(level, "domain_attr->name", asked->name,
			  SMR_DOMAIN_NAME) &&
		MODEL(threading, FI_THREAD_ENDPOINT) &&
		MODEL(control_progress, SMR_PROGRESS_CONTROL_UNIFIED) &&
		MODEL(data_progress, SMR_PROGRESS_CONTROL_UNIFIED) &&
		MODEL(resource_mgmt, FI_RM_ENABLED) &&
		MODEL(av_type, FI_AV_TABLE) && BITS(domain, caps, CAPS) &&
		LIMIT(domain, cq_data_size) && LIMIT(domain, max_ep_tx_ctx) &&
		LIMIT(domain, max_ep_rx_ctx) && LIMIT(domain, mr_iov_limit) &&
		LIMIT(domain, auth_key_size) && LIMIT(domain, max_err_data) &&
		LIMIT(domain, mr_cnt));
}

static bool fits_domain_tail(const struct fi_domain_attr *attr,
			     uint32_t api_version, enum fi_log_level level)
{
	if (!attr || !smr_api_has(api_version, 1, 20))
		return true;

	const struct smr_domain_attr_tail *asked = smr_domain_attr_tail(attr);

	return MODEL(max_ep_auth_key, 0) &&
	       (!smr_api_has(api_version, 2, 0) || MODEL(max_group_id, 0));
}

bool smr_info_fits_fabric(const struct fi_fabric_attr *asked,
			  enum fi_log_level level)
{
	return !asked || fits_name(level, "fabric_attr->name", asked->name,
				   SMR_FABRIC_NAME);
}

bool smr_info_fits_api(uint32_t api_version, enum fi_log_level level)
{
	if (api_version >= SMR_API_OLDEST)
		return true;
	REFUSE(level, "API version %u.%u is too old: ask for 1.5 or later\n",
	       FI_MAJOR(api_version), FI_MINOR(api_version));
	return false;
}

/* What concerns an endpoint, and not the domain that it opens in. */
static bool fits_endpoint(const struct fi_info *asked, enum fi_log_level level)
{
	return fits_ep(asked->ep_attr, level) &&
	       fits_caps(level, "caps", asked->caps) &&
	       fits_format(asked->addr_format, level) &&
	       fits_tx(asked->tx_attr, level) && fits_rx(asked->rx_attr, level);
}

bool smr_info_fits(const struct fi_info *asked, uint32_t api_version,
		   enum fi_log_level level)
{
	return !asked ||
	       (fits_endpoint(asked, level) && fits_shared_rx(asked, level) &&
		fits_hmem(asked, level) &&
		smr_info_fits_fabric(asked->fabric_attr, level) &&
		smr_info_fits_domain(asked->domain_attr, level) &&
		fits_domain_tail(asked->domain_attr, api_version, level));
}

int smr_info_check_endpoint(const struct fi_info *info)
{
	if (!info) {
		SMR_WARN(EP_CTRL,
			 "fi_endpoint needs an info from fi_getinfo\n");
		return -FI_EINVAL;
	}
	return fits_endpoint(info, FI_LOG_WARN) ? 0 : -FI_EINVAL;
}
