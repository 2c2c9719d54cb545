/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A process and its child send each other one tagged message.
 *
 *	cc hello.c $(pkg-config --cflags --libs smr) -o hello
 *	smr run ./hello
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#define TAG 42
#define TIMEOUT_MS 30000
#define CHECK(call) check(call, #call)

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *ep;

static void check(ssize_t ret, const char *call)
{
	if (ret >= 0)
		return;
	fprintf(stderr, "%s: %s\n", call, fi_strerror((int) -ret));
	exit(EXIT_FAILURE);
}

static void endpoint_open(void)
{
	struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_TAGGED,
				     .wait_obj = FI_WAIT_UNSPEC};
	struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
	struct fi_info *hints = fi_allocinfo();

	check(hints ? 0 : -FI_ENOMEM, "fi_allocinfo");
	hints->caps = FI_TAGGED;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->fabric_attr->prov_name = strdup("smr");
	CHECK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);

	CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
	CHECK(fi_domain(fabric, info, &domain, NULL));
	CHECK(fi_av_open(domain, &av_attr, &av, NULL));
	CHECK(fi_cq_open(domain, &cq_attr, &cq, NULL));
	CHECK(fi_endpoint(domain, info, &ep, NULL));
	CHECK(fi_ep_bind(ep, &av->fid, 0));
	CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK(fi_enable(ep));
}

static void endpoint_close(void)
{
	CHECK(fi_close(&ep->fid));
	CHECK(fi_close(&cq->fid));
	CHECK(fi_close(&av->fid));
	CHECK(fi_close(&domain->fid));
	CHECK(fi_close(&fabric->fid));
	fi_freeinfo(info);
}

/* Addresses travel by some other way, which here is a socket. */
static fi_addr_t addresses_exchange(int channel)
{
	char name[FI_NAME_MAX];
	size_t len = sizeof(name);
	fi_addr_t peer = FI_ADDR_NOTAVAIL;

	CHECK(fi_getname(&ep->fid, name, &len));
	if (write(channel, name, len) < 0 || read(channel, name, len) <= 0 ||
	    fi_av_insert(av, name, 1, &peer, 0, NULL) != 1)
		check(-FI_EADDRNOTAVAIL, "the exchange of addresses");
	return peer;
}

static void greet(int channel, const char *greeting)
{
	struct fi_cq_tagged_entry entry;
	char heard[64] = "";
	fi_addr_t peer;
	ssize_t ret;

	endpoint_open();
	peer = addresses_exchange(channel);
	/* Until the peer has been reached, the call asks to be repeated. */
	while ((ret = fi_tinject(ep, greeting, strlen(greeting), peer, TAG)) ==
	       -FI_EAGAIN)
		fi_cq_read(cq, NULL, 0);
	check(ret, "fi_tinject");
	CHECK(fi_trecv(ep, heard, sizeof(heard) - 1, NULL, FI_ADDR_UNSPEC, TAG,
		       0, NULL));
	CHECK(fi_cq_sread(cq, &entry, 1, NULL, TIMEOUT_MS));
	printf("%s, over %s\n", heard, info->fabric_attr->prov_name);
	endpoint_close();
}

int main(void)
{
	int ends[2], status = 0;
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) ||
	    (child = fork()) < 0) {
		perror("hello");
		return EXIT_FAILURE;
	}
	close(ends[!child]);
	greet(ends[!!child],
	      child ? "Hello from the parent" : "Hello from the child");
	if (child)
		waitpid(child, &status, 0);
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
