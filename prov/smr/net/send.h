/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns a send, an RMA or an atomic operation into a packet. */
#ifndef SMR_NET_SEND_H
#define SMR_NET_SEND_H

#include "net/conn.h"

int smr_net_send(struct smr_conn *conn, const struct smr_request *request);

#endif
