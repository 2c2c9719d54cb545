/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_SERVE_H
#define SMR_PROTO_SERVE_H

/* The target's side of RMA and atomics. */

#include "proto/command.h"

/* Gives -FI_ENOMEM, having done nothing, if the command must be tried again. */
int smr_serve(struct smr_conn *conn, const struct smr_command *command);

#endif
