/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An address vector that processes share by name. Each process copies the
 * entries into its own table when it looks something up.
 *
 * They lie in an anonymous file, which every user serves at the export socket
 * of that name, so the vector lasts as long as its last user. No index is used
 * twice, so there is no lock, and no cache can mistake one peer for another.
 */
#ifndef SMR_CORE_ADDR_SHARE_H
#define SMR_CORE_ADDR_SHARE_H

#include "core/addr_table.h"

struct smr_addr_share;

/*
 * Makes an empty table a copy of the vector. One that does not exist is made
 * for count addresses, or gives -FI_ENOENT if that is 0.
 */
int smr_addr_share_open(const char *name, size_t count,
			struct smr_addr_table *table);
void smr_addr_share_close(struct smr_addr_share *share);

int smr_addr_share_insert(struct smr_addr_share *share,
			  const struct smr_addr *addr, fi_addr_t *index);
int smr_addr_share_remove(struct smr_addr_share *share, fi_addr_t index);

/* The addresses in the order of insertion; FI_ADDR_NOTAVAIL where none is. */
void *smr_addr_share_array(struct smr_addr_share *share);

/* Copies what has changed into the table. */
void smr_addr_share_catch_up(struct smr_addr_share *share);

#endif
