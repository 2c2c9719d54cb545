/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef SMR_PROTO_SNAPSHOT_H
#define SMR_PROTO_SNAPSHOT_H

/* Progress's half of peer/report.h. */

#include "proto/port.h"

/* Sends the port's figures and queues to whoever has asked for them. */
void smr_snapshot_give_if_due(struct smr_port *port);

#endif
