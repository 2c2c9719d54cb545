/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chooses the method for long payloads to one peer. No method wins everywhere:
 * it depends on size, on the distance between the cores, and on whose cache
 * holds the data. So each size class keeps to the method that has cost least,
 * and now and then gives another a short trial.
 */
#ifndef SMR_SHM_METHOD_TUNER_H
#define SMR_SHM_METHOD_TUNER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "shm/wire/layout.h"

#define SMR_SIZE_CLASSES 13

struct smr_method_record {
	uint32_t cost;	  /* nanoseconds for 64 KiB; 0 if unknown */
	uint32_t rest;	  /* payloads until its next trial */
	uint16_t warming; /* payloads to go before any is a sample */
	uint16_t samples;
	uint32_t sum;
	uint32_t least;
	uint32_t worst;
};

struct smr_size_class {
	struct smr_method_record methods[SMR_METHOD_COUNT];
	uint32_t settled_cost; /* of the best method, when it last won */
	uint16_t trial_left;
	uint16_t overdue;
	uint8_t best;
	uint8_t trial;
	uint8_t best_elsewhere; /* when far last had the other value */
	bool has_moved;
	bool drifting;
	bool cma_failed;
	bool started;
	bool far;  /* the costs were measured between far cores */
	bool bulk; /* the costs were measured with the bulk pool */
};

struct smr_tuner {
	struct smr_size_class classes[SMR_SIZE_CLASSES];
};

/* What is known when a payload is sent. */
struct smr_tuner_input {
	bool may_cma;
	bool may_map;
	bool is_exchange; /* SAR has swap buffers, as the peer sends too */
	bool far;
	bool bulk; /* SAR has the peer's bulk pool */
	bool idle; /* no other long payload is open */
};

enum smr_method smr_tuner_choose(struct smr_tuner *tuner, size_t len,
				 struct smr_tuner_input input);

void smr_tuner_record(struct smr_tuner *tuner, size_t len,
		      enum smr_method method, uint64_t ns);

/* For a payload that CMA could not read, and that then went by SAR. */
void smr_tuner_record_failure(struct smr_tuner *tuner, size_t len);

#endif
