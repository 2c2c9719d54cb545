# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the scripts and CI share. Sourcing it also makes any failure fatal.
set -euo pipefail

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_root=${SMR_BUILD_DIR:-$top/build}

# The Debian packages that build smr and run its tests and demonstration.
# shellcheck disable=SC2034 # the scripts install them
packages=(
	autoconf automake gcc libc6-dev libtool make pkgconf
	libcriterion-dev libfabric-bin libfabric-dev libhwloc-dev
	libopenmpi-dev openmpi-bin valgrind
)

die() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
	exit 1
}

heading() {
	printf '\n== %s\n' "$*"
}

# packages_install PACKAGE...: installs those that are missing.
packages_install() {
	local package missing=() as_root=()

	if ! command -v dpkg-query >/dev/null; then
		echo "This is not Debian; going on as if the equivalents of" \
			"these packages were installed: $*" >&2
		return
	fi
	for package; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" \
			2>/dev/null) == installed* ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0

	if ((EUID != 0)); then
		as_root=(sudo)
		sudo true 2>/dev/null ||
			die "packages are missing; as root, run:" \
				"apt-get install ${missing[*]}"
	fi
	heading "Installing ${missing[*]}"
	"${as_root[@]}" apt-get -qq update
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get -qq install --no-install-recommends "${missing[@]}"
}

# apt_apart_begin TARGET: sets $work to a directory beside TARGET, with an empty
# root in it, which goes when the script ends.
apt_apart_begin() {
	mkdir -p "$(dirname "$1")"
	work=$(realpath "$(mktemp -d "$1.XXXXXX")")
	trap 'rm -rf "$work"' EXIT
	mkdir -p "$work"/{lists,archives}/partial "$work/root"
	touch "$work/status"
}

# apt_apart ARGUMENT...: runs apt-get with all its state in $work.
apt_apart() {
	apt-get -qq -o Dir::State="$work" -o Dir::State::status="$work/status" \
		-o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)" \
		-o Debug::NoLocking=true -o Acquire::Languages=none "$@"
}

# tree_configure NAME [ARGUMENT...]: sets $build to the build tree NAME, and
# configures it unless that was done with the same arguments.
tree_configure() {
	build=$build_root/$1
	shift

	[[ -x $top/configure ]] || "$top/autogen.sh"
	mkdir -p "$build"
	if [[ ! -f $build/arguments || $(<"$build/arguments") != "$*" ]]; then
		(cd "$build" && "$top/configure" --quiet "$@")
		echo "$*" >"$build/arguments"
	fi
}

# tree_make [ARGUMENT...]: runs make in $build on every core.
tree_make() {
	# One job more than there are cores, since many tests mostly sleep.
	make --no-print-directory -s -C "$build" -j$(($(nproc) + 1)) VERBOSE=1 "$@"
}

# Builds the default tree, and sets $smr to its command.
tree_build_default() {
	heading "Building in $build_root/default"
	tree_configure default ${CI:+--enable-werror}
	tree_make all
	smr=$build/smr
}

# port_has_state PORT REGEX: looks at the local TCP port without connecting.
port_has_state() {
	grep -qE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ $2 " \
		/proc/net/tcp
}

# pingpong_run [OPTION...]: runs both sides of libfabric's fi_pingpong over
# $smr with data checks, and prints the client's table.
pingpong_run() {
	local command=(timeout 120 "$smr" run fi_pingpong -p smr -e rdm -c "$@")
	local listening=0A port=$((20000 + RANDOM % 10000)) server

	while port_has_state "$port" ..; do
		port=$((port + 1))
	done
	"${command[@]}" -B "$port" >/dev/null &
	server=$!
	until port_has_state "$port" "$listening"; do
		kill -0 "$server" 2>/dev/null ||
			die "the fi_pingpong server did not start"
		sleep 0.02
	done
	if ! "${command[@]}" -P "$port" 127.0.0.1; then
		kill "$server" 2>/dev/null || true
		die "the fi_pingpong client failed"
	fi
	wait "$server" || die "the fi_pingpong server failed"
}

on_two_hosts() {
	[[ -n ${TWO_HOSTS_AGENT-} ]]
}

# Prints a new directory that all ranks of a job can reach.
job_directory_make() {
	if on_two_hosts; then
		mktemp -d "$PWD/two-hosts.XXXXXX"
	else
		mktemp -d
	fi
}

# mpi_spread COUNT: adds to the array mpiexec the options that put so many ranks
# on each of the two hosts.
mpi_spread() {
	if [[ $("${mpiexec[0]}" --version 2>&1) == *Open[\ R]* ]]; then
		mpiexec+=(-H "a:$1,b:$1")
	else
		mpiexec+=(-hosts "a,b" -ppn "$1")
	fi
}

# paths_read REPORT: prints how many messages went by shared memory, and how many
# by the network, according to a FI_SMR_REPORT_FILE.
paths_read() {
	awk '$1 == "sent" { count[$2 == "network"] += $3 }
		END { printf "%.0f %.0f\n", count[0], count[1] }' "$1"
}

# Lets Open MPI start as root and with more ranks than cores, and keeps its
# launcher on loopback. Under two-hosts, no route leads out anyway.
mpi_allow_test_jobs() {
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
	if on_two_hosts; then
		# Neither host knows that the other's ranks run on its cores.
		export OMPI_MCA_mpi_yield_when_idle=1 FI_SMR_YIELD=always
		export OMPI_MCA_hwloc_base_binding_policy=none I_MPI_PIN=0
		export PRTE_MCA_hwloc_default_binding_policy=none
		return
	fi
	export OMPI_MCA_rmaps_base_oversubscribe=1
	export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
	export OMPI_MCA_oob_tcp_if_include=lo PRTE_MCA_if_include=lo
}

# mpi_run_logged LOG PROGRAM [OPTION...] LAUNCHER...: runs a job through $smr
# run. The ranks append to LOG themselves, since a launcher splices the lines
# that it forwards.
mpi_run_logged() {
	# shellcheck disable=SC2016 # for the rank's shell to expand
	local log=$1 program=$2 rank='FI_LOG_LEVEL=info exec "$0" 2>>"$1"'

	shift 2
	: >"$log"
	timeout -k 5 300 "$smr" run "$@" sh -c "$rank" "$program" "$log" </dev/null
}

# traffic_read LOG: adds up what endpoints logged as they closed. Prints
# endpoints, messages and bytes received, and remote accesses.
traffic_read() {
	local number='\([0-9]*\)'
	local line=".*endpoint .* closed: .*, received $number messages"
	line+=" ($number bytes), $number remote accesses.*"

	sed -n "s/$line/\1 \2 \3/p" "$1" | awk '
		{ messages += $1; bytes += $2; accesses += $3 }
		END { printf "%d %.0f %.0f %.0f\n", NR, messages, bytes, accesses }'
}

# log_show LOG...: prints the end of a failed job's output, less routine lines.
log_show() {
	sed '/^libfabric:.*<info>/d; /fi_getinfo_\|:ofi_mrail:/d' "$@" |
		tail -n 40 | cat -v
}

# expect STATUS PATTERN COMMAND...: the pattern must match all of the output.
expect() {
	local status=0

	output=$(timeout 60 "${@:3}" 2>&1) || status=$?
	# shellcheck disable=SC2053 # a pattern
	[[ $status == "$1" && $output == $2 ]] ||
		die "${*:3}: wanted status $1 and $2, got $status and: $output"
}
