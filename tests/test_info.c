/* SPDX-License-Identifier: BSD-2-Clause */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/compat.h"
#include "api/info.h"
#include "api/info_check.h"
#include "api/member.h"
#include "base/limits.h"
#include "plugin.h"
#include "util/compiler.h"

#define hints plugin.hints
#define answer plugin.info

TestSuite(info, .init = plugin_setup, .fini = plugin_teardown);

static int ask(void)
{
	return plugin_getinfo(NULL, NULL, 0);
}

/* Asks smr alone, so that the filter does not let other providers run. */
static bool answers(const char *filter, const struct fi_info *asked,
		    uint64_t flags)
{
	struct fi_info *info = NULL;

	setenv("FI_PROVIDER", filter, 1);
	int ret = smr_getinfo(fi_version(), NULL, NULL, flags, asked, &info);

	fi_freeinfo(info);
	return !ret;
}

Test(info, smr_answers_only_when_chosen)
{
	struct fi_info bare = {0};

	cr_assert_eq(ask(), 0);
	cr_expect(answers("", hints, 0));
	cr_expect(answers("tcp,SMR", NULL, 0));
	cr_expect_not(answers("", NULL, 0));
	cr_expect(plugin_logged("set FI_PROVIDER=smr"));
	cr_expect_not(answers("^tcp,smr", NULL, 0));
	cr_expect_not(answers("smr2,sm", &bare, 0));
	bare.caps = FI_MSG | FI_LOCAL_COMM;
	cr_expect(answers("", &bare, 0));
	bare.caps |= FI_REMOTE_COMM;
	cr_expect_not(answers("", &bare, 0));
	cr_expect(plugin_logged("only when chosen"));
	cr_expect_not(answers("smr", hints, SMR_GETINFO_LAYERING));
	cr_expect_not(plugin_logged("\n"));
}

Test(info, remote_comm_is_tolerated_but_never_advertised)
{
	hints->caps = FI_TAGGED | FI_LOCAL_COMM | FI_REMOTE_COMM;
	cr_assert_eq(ask(), 0);
	cr_expect_eq(answer->caps, FI_TAGGED | FI_SEND | FI_RECV | FI_FENCE |
					   FI_MULTI_RECV | FI_LOCAL_COMM);
	cr_expect_eq(answer->domain_attr->caps, FI_LOCAL_COMM);
	cr_expect(plugin_logged("ignoring FI_REMOTE_COMM"));
}

Test(info, a_survey_lists_everything_and_serves_as_hints)
{
	const uint64_t listed = FI_ATOMIC | FI_SOURCE | FI_RMA_EVENT |
				FI_DIRECTED_RECV | FI_AV_USER_ID;

	fi_freeinfo(hints);
	cr_assert_eq(fi_getinfo(0, NULL, NULL, 0, NULL, &hints), 0);
	cr_expect_eq(hints->ep_attr->type, FI_EP_RDM);
	cr_expect_eq(hints->next->ep_attr->type, FI_EP_MSG);
	cr_expect_eq(hints->next->next->ep_attr->type, FI_EP_DGRAM);
	cr_expect_null(hints->next->next->next);
	cr_expect_eq(hints->caps & (listed | FI_SOURCE_ERR), listed);
	cr_expect(hints->tx_attr->msg_order & FI_ORDER_RMA_WAW);
	cr_expect_eq(hints->domain_attr->mr_mode, 0);
	cr_expect_eq(hints->domain_attr->av_type, FI_AV_UNSPEC);
	cr_assert_eq(ask(), 0);
	cr_expect_eq(answer->caps, hints->caps);
	cr_expect_eq(answer->rx_attr->caps, hints->rx_attr->caps);
	cr_expect_eq(answer->tx_attr->msg_order, hints->tx_attr->msg_order);
	cr_expect_str_eq(answer->fabric_attr->prov_name, "smr");
}

Test(info, capabilities_narrow_to_the_hints)
{
	hints->caps = FI_RMA | FI_WRITE | FI_MSG | FI_SOURCE_ERR;
	hints->rx_attr->msg_order = FI_ORDER_RAW;
	cr_assert_eq(ask(), 0);
	cr_expect_eq(answer->tx_attr->caps,
		     FI_RMA | FI_WRITE | FI_MSG | FI_SEND | FI_FENCE);
	cr_expect_eq(answer->rx_attr->caps, FI_RMA | FI_MSG | FI_RECV |
						    FI_MULTI_RECV | FI_SOURCE |
						    FI_SOURCE_ERR);
	cr_expect_eq(answer->tx_attr->msg_order &
			     (FI_ORDER_SAS | FI_ORDER_RAW | FI_ORDER_WAW),
		     FI_ORDER_SAS | FI_ORDER_RAW);
	hints->tx_attr->caps = FI_MSG;
	cr_assert_eq(ask(), 0);
	cr_expect_eq(answer->tx_attr->caps, FI_MSG | FI_SEND | FI_FENCE);
}

Test(info, sizes_come_from_the_hints_or_the_settings)
{
	setenv("FI_SMR_INJECT_SIZE", "1k", 1);
	setenv("FI_SMR_RX_SIZE", "99", 1);
	hints->tx_attr->size = 7;
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	hints->mode = ~0ULL;
	cr_assert_eq(ask(), 0);
	cr_expect_eq(answer->tx_attr->size, 7);
	cr_expect_eq(answer->rx_attr->size, 99);
	cr_expect_eq(answer->tx_attr->inject_size, 1024);
	cr_expect_eq(answer->tx_attr->op_flags, FI_DELIVERY_COMPLETE);
	cr_expect_eq(answer->mode, 0);
}

static void expect_refusal(const char *reason)
{
	cr_expect_eq(ask(), -FI_ENODATA, "%s", reason);
	cr_expect(plugin_logged(reason), "%s", reason);
}

#define REFUSED(field, value) \
	(hints->field = (value), expect_refusal(#field), hints->field = 0)

Test(info, each_refusal_names_the_field)
{
	REFUSED(caps, FI_MSG | FI_COLLECTIVE);
	REFUSED(addr_format, FI_SOCKADDR_IB);
	REFUSED(ep_attr->type, FI_EP_SOCK_STREAM);
	REFUSED(ep_attr->protocol, FI_PROTO_SHM);
	REFUSED(ep_attr->tx_ctx_cnt, SMR_CONTEXTS_MAX + 1);
	REFUSED(tx_attr->caps, FI_MULTICAST);
	REFUSED(tx_attr->op_flags, FI_COMMIT_COMPLETE);
	REFUSED(tx_attr->comp_order, FI_ORDER_SAS);
	REFUSED(tx_attr->inject_size, SMR_INJECT_MAX + 1);
	REFUSED(tx_attr->size, SMR_TX_SIZE_MAX + 1);
	REFUSED(rx_attr->iov_limit, SMR_IOV_LIMIT + 1);
	REFUSED(domain_attr->caps, FI_REMOTE_COMM);
	REFUSED(domain_attr->threading, 99);
	REFUSED(domain_attr->cq_data_size, 9);
	REFUSED(domain_attr->name, "mlx5_0");
	REFUSED(fabric_attr->name, "shm");
	cr_expect_eq(ask(), 0);
}

Test(info, what_only_memory_limits_is_given_as_asked)
{
	hints->ep_attr->max_msg_size = hints->ep_attr->max_order_raw_size =
		hints->ep_attr->max_order_war_size =
			hints->ep_attr->max_order_waw_size = SIZE_MAX;
	hints->domain_attr->cq_cnt = hints->domain_attr->ep_cnt = 1 << 20;
	hints->domain_attr->mr_key_size = 16;
	cr_assert_eq(ask(), 0);
	cr_expect_eq(answer->ep_attr->max_msg_size, SIZE_MAX);
	cr_expect_eq(answer->ep_attr->max_order_raw_size, SIZE_MAX);
	cr_expect_eq(answer->domain_attr->ep_cnt, 1 << 20);
	cr_expect_eq(answer->domain_attr->mr_key_size, 8);
	cr_expect_eq(smr_info_check_endpoint(answer), 0);
}

Test(info, any_ip_format_becomes_that_of_the_address)
{
	hints->addr_format = SMR_SOCKADDR_IP;
	cr_assert_eq(plugin_getinfo("::1", "9228", FI_SOURCE), 0);
	cr_expect_eq(answer->addr_format, FI_SOCKADDR_IN6);
	cr_assert_eq(ask(), 0);
	cr_expect_eq(answer->addr_format, FI_SOCKADDR_IN);
}

static void expect_named(struct fid_fabric *fabric, struct fid_domain *domain)
{
	cr_assert_eq(ask(), 0);
	cr_expect_eq(answer->fabric_attr->fabric, fabric);
	cr_expect_eq(answer->domain_attr->domain, domain);
}

Test(info, an_open_fabric_and_a_fitting_domain_are_reported)
{
	struct fid_domain *first, *second;
	struct fid_fabric *fabric;

	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	expect_named(NULL, NULL);
	cr_assert_eq(fi_fabric(answer->fabric_attr, &fabric, NULL), 0);
	expect_named(fabric, NULL);
	cr_assert_eq(fi_domain(fabric, answer, &first, NULL), 0);
	cr_assert_eq(fi_domain(fabric, answer, &second, NULL), 0);
	expect_named(fabric, first);
	hints->domain_attr->domain = second;
	expect_named(fabric, second);
	cr_assert_eq(fi_close(&second->fid), 0);
	expect_named(fabric, first);
	hints->domain_attr->threading = FI_THREAD_SAFE;
	expect_named(fabric, NULL);
	cr_assert_eq(fi_close(&first->fid), 0);
	cr_assert_eq(fi_close(&fabric->fid), 0);
	expect_named(NULL, NULL);
}

Test(info, old_api_versions_are_refused)
{
	cr_expect_eq(
		fi_getinfo(FI_VERSION(1, 4), NULL, NULL, 0, hints, &answer),
		-FI_ENODATA);
	cr_expect(plugin_logged("1.4 is too old"));
}

Test(info, only_a_legacy_registration_mode_is_kept)
{
	const int basic = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	const int cases[][2] = {
		{FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_ALLOCATED, 0},
		{FI_MR_VIRT_ADDR | FI_MR_ALLOCATED, 0},
		{basic | FI_MR_RAW, 0},
		{~0, 0},
		{SMR_MR_BASIC, SMR_MR_BASIC},
		{SMR_MR_SCALABLE, SMR_MR_SCALABLE},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		hints->domain_attr->mr_mode = cases[i][0];
		cr_assert_eq(ask(), 0);
		cr_expect_eq(answer->domain_attr->mr_mode, cases[i][1]);
	}
}

Test(info, a_service_names_the_source_or_the_destination)
{
	char host[HOST_NAME_MAX + 1] = "";
	const char *nodes[] = {NULL, "localhost", "127.0.0.2", "::1", host};

	cr_assert_eq(gethostname(host, HOST_NAME_MAX), 0);
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		cr_assert_eq(plugin_getinfo(nodes[i], "9228", FI_SOURCE), 0);
		cr_expect_str_eq(answer->src_addr, "fi_smr://9228");
		cr_expect_null(answer->dest_addr);
	}
	cr_assert_eq(plugin_getinfo("fi_smr://a", NULL, 0), 0);
	cr_expect_str_eq(answer->src_addr, "fi_smr://");
	cr_expect_str_eq(answer->dest_addr, "fi_smr://a");
	cr_expect(answer->src_addrlen == 64 && answer->dest_addrlen == 64);

	hints->src_addr = strdup("fi_smr://me");
	hints->src_addrlen = sizeof("fi_smr://me");
	cr_assert_eq(plugin_getinfo("localhost", "you", 0), 0);
	cr_expect_str_eq(answer->src_addr, "fi_smr://me");
	cr_expect_str_eq(answer->dest_addr, "fi_smr://you");
}

Test(info, other_nodes_and_bad_services_are_refused)
{
	const char *nodes[] = {"elsewhere.invalid", "224.0.0.9", "ff02::9", ""};
	char service[100] = "";

	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		cr_expect_eq(plugin_getinfo(nodes[i], "1", 0), -FI_ENODATA);
		cr_expect(plugin_logged("is not this machine"));
	}
	memset(service, 'x', sizeof(service) - 1);
	cr_expect_eq(plugin_getinfo(NULL, service, FI_SOURCE), -FI_ENODATA);
	cr_expect(plugin_logged("too long"));
}

Test(info, a_rewritten_info_is_checked_again)
{
	cr_assert_eq(ask(), 0);
	answer->caps = FI_RMA | FI_RMA_EVENT | FI_REMOTE_COMM;
	cr_expect_eq(smr_info_check_endpoint(answer), 0);
	answer->tx_attr->iov_limit++;
	cr_expect_eq(smr_info_check_endpoint(answer), -FI_EINVAL);
	cr_expect(plugin_logged("tx_attr->iov_limit"));
	cr_expect_eq(smr_info_check_endpoint(NULL), -FI_EINVAL);
}

static bool domain_locks(enum fi_threading threading, enum fi_progress progress)
{
	struct fid_domain *domain;

	hints->domain_attr->threading = threading;
	hints->domain_attr->data_progress = progress;
	cr_assert_eq(ask(), 0);
	cr_assert_eq(fi_domain(plugin.fabric, answer, &domain, NULL), 0);
	bool locking = owner_of(domain, struct smr_domain, fid)->model.locking;

	cr_assert_eq(fi_close(&domain->fid), 0);
	return locking;
}

Test(info, only_a_serial_manual_domain_goes_without_locks)
{
	plugin_open();
	cr_expect_not(domain_locks(FI_THREAD_DOMAIN, FI_PROGRESS_UNSPEC));
	cr_expect(domain_locks(FI_THREAD_DOMAIN, FI_PROGRESS_AUTO));
	cr_expect(domain_locks(FI_THREAD_COMPLETION, FI_PROGRESS_MANUAL));
	cr_expect(domain_locks(FI_THREAD_UNSPEC, FI_PROGRESS_MANUAL));
}

Test(info, hmem_is_given_only_to_who_asks_and_passes_descriptors)
{
	hints->caps = 0;
	hints->domain_attr->mr_mode = FI_MR_HMEM | FI_MR_LOCAL;
	cr_assert_eq(ask(), 0);
	cr_expect_not(answer->caps & FI_HMEM);
	cr_expect_eq(answer->domain_attr->mr_mode, 0);
	hints->caps = FI_TAGGED | FI_HMEM;
	cr_assert_eq(ask(), 0);
	cr_expect(answer->caps & answer->tx_attr->caps & answer->rx_attr->caps &
		  FI_HMEM);
	cr_expect_eq(answer->domain_attr->mr_mode, FI_MR_HMEM);
	hints->domain_attr->mr_mode = FI_MR_LOCAL;
	expect_refusal("needs FI_MR_HMEM");
}
