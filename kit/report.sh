# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# The field kit's report: one HTML file, with the plots inside. Each step leaves
# its lines in $work/passed, failed or skipped, and its output in $work/NAME.log.
# shellcheck disable=SC2154 # run sets $work and $seconds

report_begin() {
	touch "$work"/{passed,failed,skipped,steps}
}

# report_add passed|failed|skipped WHAT TEXT...
report_add() {
	echo "$2: ${*:3}" >>"$work/$1"
}

report_summary() {
	local kind verdict=PASSED

	[[ -s $work/passed ]] || verdict='NOTHING RAN'
	[[ ! -s $work/failed ]] || verdict=FAILED
	printf '\n%s in %d s of %d; failures: %d, skipped: %d\n' "$verdict" \
		"$SECONDS" "$seconds" "$(wc -l <"$work/failed")" \
		"$(wc -l <"$work/skipped")"
	for kind in failed skipped passed; do
		[[ -s $work/$kind ]] || continue
		printf '\n%s\n' "${kind^}"
		sed 's/^/  /' "$work/$kind"
	done
}

# report_section TITLE: whatever a program printed stays text.
report_section() {
	echo "<h2>$1</h2><pre>"
	cat -v | sed 's/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g'
	echo '</pre>'
}

report_write() {
	local name

	echo '<!DOCTYPE html><meta charset="utf-8"><title>smr field report</title>'
	echo '<style>pre { white-space: pre-wrap }</style>'
	report_summary | report_section Summary
	report_section Machine <"$work/machine"
	for name in "$work"/*.svg; do
		# A step that was ended while it wrote leaves half a plot.
		! grep -qs '^</svg>' "$name" || ! grep -q '<circle' "$name" ||
			cat "$name"
	done
	while read -r name; do
		tail -c 200000 "$work/$name.log" | report_section "$name"
	done <"$work/steps"
	echo '</html>'
}
