/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A route is the address of an endpoint that other machines can reach. It is
 * binary and exactly FI_NAME_MAX bytes long, since MPIs take no more.
 *
 * Endpoints in one place can share memory, and all others need the carrier,
 * the network provider that smr opens. The endpoint's name is computed from
 * its route, so peers in the same place find it as they find any other.
 */
#ifndef SMR_BASE_ROUTE_H
#define SMR_BASE_ROUTE_H

#include "base/name.h"

/* Fills in all but the carrier's address, with a new secret. */
void smr_route_generate(struct smr_route *route);

/* Whether an address is a route. No text address starts with this byte. */
#define SMR_ROUTE_MARK 0xf5

static inline bool smr_route_is_at(const void *address)
{
	return *(const uint8_t *) address == SMR_ROUTE_MARK;
}

bool smr_route_is_valid(const struct smr_route *route);

/* Every user of the machine can list names, so a name hides the secret. */
void smr_route_name(const struct smr_route *route, struct smr_name *name);

/* Whether the name was made from a route; and from one in another place. */
bool smr_name_has_route(const struct smr_name *name);
bool smr_name_is_remote(const struct smr_name *name);

#endif
