/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_BASE_USER_H
#define SMR_BASE_USER_H

/* Who this process is to the kernel, seen through any user namespace. */

#include <stdbool.h>
#include <sys/types.h>

/* Our uid outside our user namespace: it keeps users' names apart. */
uid_t smr_user_outer_id(void);

/* Reads /proc in advance, since a handshake may have no descriptor to spare. */
void smr_user_review(void);

/* Whether a uid from SO_PEERCRED is certainly ours. */
bool smr_user_is_self(uid_t uid);

#endif
