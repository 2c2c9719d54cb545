/* SPDX-License-Identifier: BSD-2-Clause */
/* Device memory, under the application's copy functions and under CUDA. */
#include "cases.h"

#define OVERRIDE "FT_DEVICE=override"
#define ON_CUDA "FT_DEVICE=cuda FI_SMR_CUDA=1"

static const struct ft_variant devices[] = {
	{"override", OVERRIDE},
	{"cuda", ON_CUDA},
	{0},
};

static const struct ft_variant paths[] = {
	{"override", OVERRIDE},
	{"cuda", ON_CUDA},
	{"cuda-sar", ON_CUDA " FI_SMR_METHOD=sar"},
	{0},
};

static const struct ft_variant every_path[] = {
	{"override", OVERRIDE},
	{"override-no-cma", OVERRIDE " FI_SMR_DISABLE_CMA=1"},
	{"cuda", ON_CUDA},
	{"cuda-sar", ON_CUDA " FI_SMR_METHOD=sar"},
	{"cuda-cma-split", ON_CUDA " FI_SMR_METHOD=cma-split"},
	{"cuda-no-events", ON_CUDA " FT_NO_EVENTS=1"},
	{"cuda-bare", ON_CUDA " FT_NO_IPC=1 FT_NO_PINNING=1"},
	{0},
};

/* Each rank has a host of its own, so the peer is reached over loopback. */
#define REMOTE(function) "remote_" #function, function, devices, .hosts = 2

/* The carrier may not report a kill, which then shows only as silence. */
#define IMPATIENT .env = "FI_SMR_NETWORK_TIMEOUT=3"

static const struct ft_case cases[] = {
	{FT_CASE(messages), every_path},
	{FT_CASE(every_call), devices},
	{FT_CASE(mixed_vectors), paths},
	{FT_CASE(multi_recv), devices},
	{FT_CASE(rma), every_path},
	{FT_CASE(rma_with_heap), devices},
	{FT_CASE(deep_window), paths},
	{FT_CASE(flood), devices, .env = "FI_SMR_UNEXPECTED_LIMIT=64k"},
	{FT_CASE(idle_sender), devices},
	{FT_CASE(sleepers), paths},
	{FT_CASE(triggered), devices},
	{FT_CASE(journaled), devices},
	{FT_CASE(fenced), devices},
	{FT_CASE(shared_receive_context), devices, .ranks = 1},
	{FT_CASE(to_itself), devices, .ranks = 1},
	{FT_CASE(threads), paths},
	{"auto_progress", sleepers, paths, .arg = FI_PROGRESS_AUTO},

	{FT_CASE(handle_is_cached), .env = ON_CUDA},
	{FT_CASE(address_is_reused), .env = ON_CUDA},
	{"address_and_handle_are_reused", address_is_reused, .env = ON_CUDA,
	 .arg = 1},
	{FT_CASE(cache_is_bounded), .env = ON_CUDA},
	{FT_CASE(handle_is_open_already), .env = ON_CUDA},
	{FT_CASE(completes_after_copy), .env = ON_CUDA},
	{FT_CASE(falls_back_to_pinned), .env = ON_CUDA " FT_NO_IPC=1"},
	{FT_CASE(other_allocations), .env = ON_CUDA},
	{FT_CASE(two_gpus), .env = ON_CUDA},
	{FT_CASE(handle_rests), .env = ON_CUDA},

	{FT_CASE(sender_is_killed), paths},
	{FT_CASE(receiver_is_killed), paths},
	{FT_CASE(sender_stalls), .env = OVERRIDE},
	{FT_CASE(sender_closes), .env = ON_CUDA},
	{FT_CASE(region_closes), .env = ON_CUDA},
	{FT_CASE(copy_fails), .env = "FI_SMR_METHOD=sar", .variants = devices},
	{FT_CASE(rma_copy_fails), .env = "FI_SMR_METHOD=sar",
	 .variants = devices},

	{REMOTE(messages)},
	{REMOTE(mixed_vectors)},
	{REMOTE(rma)},
	{REMOTE(deep_window)},
	{REMOTE(atomics)},
	{REMOTE(sender_is_killed), IMPATIENT},
	{REMOTE(receiver_is_killed), IMPATIENT},
	{REMOTE(copy_fails)},
	{REMOTE(rma_copy_fails)},

	{FT_CASE(registrations), devices, .ranks = 1},
	{FT_CASE(too_many_devices), .ranks = 1},
	{FT_CASE(open_mpi_is_refused), .ranks = 1},
	{"open_mpi_is_served", open_mpi_is_refused, .env = "FI_SMR_CUDA=1",
	 .ranks = 1, .arg = 1},
	{FT_CASE(without_hmem), .ranks = 1},
	{FT_CASE(atomics), devices},
	{FT_CASE(cuda_forbidden), .env = ON_CUDA},
	{FT_CASE(no_driver), .env = "FI_SMR_CUDA=1", .ranks = 1},
	{FT_CASE(memory_faults), devices, .ranks = 1},
};

int main(int argc, char **argv)
{
	return device_main(argc, argv, cases, FT_COUNT(cases));
}
