/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef FAILING_PERSIST_H
#define FAILING_PERSIST_H

/* For a process in which a call may return an error, and is then repeated. */
#include "harness/harness.h"

#define PERSIST(call)                                 \
	for (ssize_t ret_; (ret_ = FT_AT(call)) < 0;) \
	persist_tolerate(ret_, #call)

/* Other than -FI_EAGAIN, so far. */
extern unsigned persist_errors;

/* Fails the test once there are more errors than the failures can explain. */
void persist_tolerate(ssize_t ret, const char *call);

/* An info, fabric, domain and address vector, for ft_close(). */
struct ft_ep *persist_open_domain(struct ft_options options);

/* Opens and binds ep->tx or ep->rx. */
void persist_open_queue(struct ft_ep *ep, uint64_t direction);

fi_addr_t persist_insert(struct fid_av *av, const char *name);

#endif
