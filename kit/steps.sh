# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the field kit runs. Each step has a deadline, in seconds from the start,
# and is ended there. Whatever is left out goes into the report with its reason.
# shellcheck disable=SC2154 # run sets $kit, $work, $seconds and $launch

readonly exit_skipped=77

# The kit's time from which its benchmarks take the median of several runs.
readonly thorough_seconds=240

interrupted=false
step_pid=

step_interrupt() {
	interrupted=true
	[[ -z $step_pid ]] || kill "$step_pid" 2>/dev/null
}

why_stopped() {
	if $interrupted; then
		echo 'the kit was interrupted'
	else
		echo 'its time ran out'
	fi
}

# step_run NAME DEADLINE PROGRAM [ARGUMENT...]: sets $log, $status and $was_cut.
# Fails, and reports that, if there is no time to start.
step_run() {
	local name=$1 deadline=$2 limit=$(($2 - SECONDS))

	if $interrupted || ((limit < 1)); then
		report_add skipped "$name" "not started, as $(why_stopped)"
		return 1
	fi
	echo "[$SECONDS s] $name"
	echo "$name" >>"$work/steps"
	log=$work/$name.log
	timeout -k 2 "$limit" "${launch[@]}" "$kit/$3" "${@:4}" \
		</dev/null >"$log" 2>&1 &
	step_pid=$!
	{
		wait "$step_pid"
		status=$?
		# A signal ends the first wait before the step has ended.
		! $interrupted || wait "$step_pid"
	} 2>/dev/null
	step_pid='' was_cut=false
	# 137 is also what a program gets that is killed for its memory.
	if $interrupted || ((status == 124)) ||
		((status == 137 && SECONDS >= deadline)); then
		was_cut=true
	fi
}

# step_judge NAME TEXT: reports a step by its exit status; TEXT if it passed.
step_judge() {
	if $was_cut; then
		report_add skipped "$1" "ended early, as $(why_stopped); $2"
	elif ((status == exit_skipped)); then
		report_add skipped "$1" "$(tail -n 1 "$log")"
	elif ((status)); then
		report_add failed "$1" "exit status $status: $(tail -n 1 "$log")"
	else
		report_add passed "$1" "$2"
	fi
}

# With no PATH, it does not try this machine's MPI with the kit's libraries.
step_doctor() {
	local launch=(env PATH= "${launch[@]:1}")

	step_run doctor "$1" bin/smr doctor || return
	step_judge doctor "libfabric $(grep -m1 -o 'version [0-9.]*' "$log")"
}

# Reads the list of cases and then the log, and gives the lines of the report.
# The case that was running when the time ended has not failed, but is named.
# shellcheck disable=SC2016 # for awk to expand
readonly read_cases='
	function add(kind, what, text) {
		print what ": " text >>(ENVIRON["work"] "/" kind)
	}
	FILENAME == ARGV[1] { listed[++count] = $0; next }
	/^  rank [0-9]+ skips: / { sub(/^[^:]*: /, ""); reason = $0; next }
	/^  interrupted$/ && cut { stopped = 1 }
	/^(pass|skip|FAIL) / && stopped { running = $2; stopped = 0; next }
	/^pass / { passed++ }
	/^FAIL / { add("failed", name " " $2, "see its output") }
	/^skip / {
		if (!(reason in cases))
			reasons[++reason_count] = reason
		cases[reason] = cases[reason] " " $2
	}
	/^(pass|skip|FAIL) / { ended[$2] = 1; reason = "no reason given" }
	END {
		for (i = 1; i <= reason_count; i++)
			add("skipped", name, reasons[i] ":" cases[reasons[i]])
		for (i = 1; i <= count; i++)
			if (!(listed[i] in ended) && listed[i] != running)
				left = left " " listed[i]
		if (running != "")
			add("skipped", name, cut " during " running)
		if (cut && (left != "" || !count))
			add("skipped", name, cut " before:" (count ? left : " its end"))
		if (passed)
			add("passed", name, passed " of " count " cases")
	}'

# step_cases DEADLINE PROGRAM: runs a program of the test harness.
step_cases() {
	local name=${2##*/} cut='' list=$work/cases

	: >"$list"
	if ! $interrupted && ((SECONDS < $1)); then
		timeout -s KILL $(($1 - SECONDS)) "${launch[@]}" "$kit/$2" -l \
			</dev/null >"$list" 2>/dev/null
	fi
	step_run "$name" "$1" "$2" || return
	! $was_cut || cut=$(why_stopped)
	work=$work awk -v name="$name" -v cut="$cut" "$read_cases" "$list" "$log"
	# The program may have failed or skipped outside any case.
	if $was_cut || ((!status)); then
		return
	elif ((status == exit_skipped)); then
		grep -q '^skip ' "$log" || step_judge "$name" ''
	elif ((status != 1)) || ! grep -q '^FAIL ' "$log"; then
		step_judge "$name" ''
	fi
}

steps_test() {
	local name

	while read -r name; do
		step_cases "$1" "tests/$name"
	done <"$kit/share/tests"
}

# Both programs skip with a reason where the driver or the GPU is missing. The
# figures get the last third of the time.
steps_device() {
	local launch=(env FT_REAL_CUDA=1 "${launch[@]:1}")

	if [[ ! -e $kit/device/smr_hmem ]]; then
		report_add skipped 'device tests and figures' 'the kit lacks them'
		return
	fi
	step_cases $(($1 - ($1 - SECONDS) / 3)) device/smr_hmem
	step_cases "$1" device/smr_hmem_speed
}

# Prints what smr bench said of the rows that failed.
bench_errors() {
	sed -n '/^smr bench: skipping /d; s/^smr bench: //p' "$log"
}

bench_judge() {
	local reason errors

	while read -r reason; do
		grep -qxF "smr bench: $reason" "$work/skipped" ||
			report_add skipped 'smr bench' "$reason"
	done < <(sed -n 's/^smr bench: skipping //p' "$log")
	errors=$(bench_errors)
	if [[ $errors =~ 'nothing is left to run'|'needs two CPUs' ]]; then
		report_add skipped "$1" 'it needs two cores'
	elif [[ -n $errors ]]; then
		report_add failed "$1" "${errors%%$'\n'*}"
	else
		step_judge "$1" "$(grep -cE '[0-9] ([num]s|[MG]B?/s)' "$log") rows measured"
	fi
}

# step_bench NAME DEADLINE ARGUMENT...: shm fails where /dev/shm is small, as in
# many containers. That is no failure of smr, which is then measured alone.
step_bench() {
	local name=$1 errors bench=(bin/smr bench --pairs 1 --time 5 "${@:3}")

	((seconds < thorough_seconds)) || bench+=(--pairs 3 --time 20)
	step_run "$name" "$2" "${bench[@]}" --against shm || return
	errors=$(bench_errors)
	if [[ -n $errors ]] && ! grep -qvE ": shm: |provider 'shm'" <<<"$errors"; then
		report_add skipped "$name beside shm" "${errors%%$'\n'*}"
		name+=-alone
		step_run "$name" "$2" "${bench[@]}" || return
	fi
	bench_judge "$name"
}

# The benchmarks share what time is left evenly.
steps_scaling() {
	local test left=5

	step_bench two-ranks $((SECONDS + ($1 - SECONDS + left - 1) / left)) \
		latency rate bandwidth
	for test in multi-pair ring many-to-one all-to-all; do
		left=$((left - 1))
		step_bench "$test" $((SECONDS + ($1 - SECONDS + left - 1) / left)) \
			--size 8,4k,64k --svg "$work/$test.svg" "$test"
	done
}
