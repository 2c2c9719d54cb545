/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Workarounds for MPICH, which has two queues: ours, and its own shared memory,
 * which a rank always uses for messages to itself. Where it takes them in the
 * wrong order, programs fail over any provider. We avoid that for an endpoint
 * whose tag format shows that it is MPICH's.
 */
#ifndef SMR_CORE_MPICH_H
#define SMR_CORE_MPICH_H

#include "core/message.h"

bool smr_mpich_owns_tag_format(uint64_t format);

/*
 * MPI_Dist_graph_create probes for any source, and then receives from any
 * source with the length that it found. If the probe finds a message of ours
 * while one to the rank itself is still on its way, the receive gets that one.
 * So the probes of MPICH's own algorithms miss a message a few times, which
 * makes MPICH take in its other queue first.
 */
bool smr_mpich_hides_from_peek(struct smr_message *message,
			       const struct smr_match_entry *wanted);

/*
 * MPI_Win_flush reads a counter, then our queue, and only then its own, where
 * the rank's accumulates on its own window wait. A later one of another rank
 * could pass those. So at a counter's read, a break goes into our queue: the
 * next read of that gives nothing newer.
 */
void smr_mpich_note_flush(struct smr_ep_ctx *ctx);

/*
 * MPI_Cancel reads our queue once, and reports the receive as cancelled unless
 * it finds its completion. So a receive that has matched is finished here, and
 * its completion put first. Takes the context's lock.
 */
void smr_mpich_finish_receive(struct smr_ep_ctx *ctx, void *context);

#endif
