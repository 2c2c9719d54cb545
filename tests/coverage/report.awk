# SPDX-License-Identifier: BSD-2-Clause
# Merges lcov records, and prints the totals, then each file's unreached
# functions and lines. Paths are shown from the directory "top".

BEGIN { FS = "[:,]" }

$1 == "SF" {
	file = substr($0, length("SF:" top) + 1)
	if (!(file in last)) {
		files[++file_count] = file
		last[file] = find_code(file)
	}
}

# A static function is FILE:NAME, once for each file that includes it.
$1 == "FN" { function_at[file, $2] = $NF }
$1 == "FNDA" { calls[file, $NF] += $2 }

$1 == "DA" && (file, $2) in is_code { runs[file, $2] += $3 }

# llvm-cov also counts some comments, empty lines and macro definitions.
# Returns the number of lines.
function find_code(file,    line, text, in_directive) {
	while ((getline text <(top file)) > 0) {
		line++
		if (!in_directive && text !~ /^[ \t]*($|#|\/\*|\*[ \/]|\*$)/)
			is_code[file, line] = 1
		in_directive = (in_directive || text ~ /^#/) && text ~ /\\$/
	}
	close(top file)
	return line
}

function tally(kind, file, is_reached,    part) {
	part = substr(file, 1, index(file, "/") - 1)
	total[kind, part]++
	reached[kind, part] += is_reached
}

function share(kind, part) {
	return sprintf("%d of %d %s (%.1f%%)", reached[kind, part],
		total[kind, part], kind,
		100 * reached[kind, part] / total[kind, part])
}

function unreached_functions(file,    line, name, text) {
	for (line = 1; line <= last[file]; line++) {
		if (!((file, line) in function_at))
			continue
		name = function_at[file, line]
		tally("functions", file, calls[file, name] > 0)
		if (!calls[file, name])
			text = text " " name
	}
	return text ? "  functions:" text "\n" : ""
}

function unreached_lines(file,    line, from, to, text) {
	for (line = 1; line <= last[file] + 1; line++) {
		if ((file, line) in runs) {
			tally("lines", file, runs[file, line] > 0)
			if (!runs[file, line]) {
				from = from ? from : line
				to = line
				continue
			}
		} else if (line <= last[file]) {
			continue
		}
		if (from)
			text = text " " from (to > from ? "-" to : "")
		from = 0
	}
	return text ? "  lines:" text "\n" : ""
}

END {
	for (i = 1; i <= file_count; i++) {
		gaps = unreached_functions(files[i]) unreached_lines(files[i])
		if (gaps)
			details = details "\n" files[i] "\n" gaps
	}
	print "prov: " share("lines", "prov") ", " share("functions", "prov")
	print "util: " share("lines", "util") ", " share("functions", "util")
	printf "%s", details
}
