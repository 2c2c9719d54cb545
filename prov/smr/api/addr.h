/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_API_ADDR_H
#define SMR_API_ADDR_H

/*
 * Addresses in the application's format: FI_ADDR_STR or a socket address. The
 * machine has one space of ports, whichever of its IP addresses comes with
 * one, and port 9228 is the endpoint "fi_smr://9228".
 */

#include <rdma/fabric.h>

#include "api/compat.h"
#include "base/listener.h"

/* The wildcard address, the bare prefix: the endpoint picks its own name. */
extern const struct smr_name smr_name_any;

static inline bool smr_format_is_any_ip(uint32_t format)
{
	return format == FI_SOCKADDR || format == SMR_SOCKADDR_IP;
}

static inline bool smr_format_is_socket(uint32_t format)
{
	return smr_format_is_any_ip(format) || format == FI_SOCKADDR_IN ||
	       format == FI_SOCKADDR_IN6;
}

static inline bool smr_addr_is_any(const struct smr_addr *addr)
{
	return smr_name_equal(&addr->name, &smr_name_any);
}

/*
 * Reads an address of at most len bytes. NULL, the bare prefix and port 0 give
 * smr_name_any. Logs and fails as smr_name_parse() and smr_host_check() do.
 */
int smr_addr_read(uint32_t format, const void *buf, size_t len,
		  struct smr_addr *addr);

/* The same, for an address that must name one endpoint. */
int smr_addr_read_peer(uint32_t format, const void *buf, size_t len,
		       struct smr_addr *addr);

/*
 * The address that a node and a service stand for; either may be NULL. A node
 * is a whole address or this machine. Never asks DNS.
 */
int smr_addr_resolve(uint32_t format, const char *node, const char *service,
		     struct smr_addr *addr);

/* Copies what fits and sets *len to the whole size; -FI_ETOOSMALL if cut. */
int smr_addr_write(uint32_t format, const struct smr_addr *addr, void *buf,
		   size_t *len);

/* Replaces an address of an info. */
int smr_addr_attach(uint32_t format, const struct smr_addr *addr, void **buf,
		    size_t *len);

/* Where the next address of an array begins; NULL if there is no telling. */
const void *smr_addr_next(uint32_t format, const void *buf);

/* As snprintf. The address need not be valid; the text is fit to print. */
int smr_addr_print(uint32_t format, const void *buf, char *text, size_t room);

/* Binds the listener to the name. For the wildcard, picks and returns one. */
int smr_addr_claim(uint32_t format, struct smr_addr *addr,
		   struct smr_listener *listener);

#endif
