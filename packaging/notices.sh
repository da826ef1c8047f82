#!/bin/sh
# Prints the notices and licence texts of all that is linked into the command and the library, on any platform.
set -eu

heading() { printf '\n\n==== %s ====\n' "$1"; }

# licences FOLDER prints that folder's licence files, and fails if it has none.
licences() {
	find "$1" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'copyright*' -o -iname 'notice*' -o -iname 'patents*' \) \
		-not -name '*.go' | sort | xargs -r -d '\n' awk 'FNR == 1 { print "" } 1' | grep ''
}

# Each line: a module, its version, its folder, and the folder of one of its packages.
format='{{with .Module}}{{if not .Main}}{{.Path}}|{{.Version}}|{{.Dir}}|{{$.Dir}}{{end}}{{end}}'
linux=$(CGO_ENABLED=1 GOOS=linux go list -deps -f "$format" ./cmd/chubby ./cabi)
windows=$(CGO_ENABLED=1 GOOS=windows go list -deps -f "$format" ./cmd/chubby ./cabi)
packages=$(printf '%s\n%s\n' "$linux" "$windows" | LC_ALL=C sort -u)

echo "Chubby's programs and libraries include the software below, unmodified, each under its own terms."
heading "The Go runtime and standard library, $(go env GOVERSION)"
goroot=$(go env GOROOT)
licences "$goroot" || licences "$goroot/.." # some distributions keep them one folder up

echo "$packages" | cut -d '|' -f 1-3 | uniq | while IFS='|' read -r module version folder; do
	heading "$module $version"
	text=$(licences "$folder") || { echo "$module has no licence file, so it cannot be shipped" >&2; exit 1; }
	case $text in *"Mozilla Public License"*)
		printf '\nIts source code is available under the Mozilla Public License 2.0 at https://%s,\n' "$(echo "$module" | cut -d / -f 1-3)"
		printf 'and with: go mod download %s@%s\n' "$module" "$version"
	esac
	printf '%s\n' "$text"
	echo "$packages" | grep -F "|$folder|$folder/" | cut -d '|' -f 4 | while read -r package; do
		licences "$package" || true # few packages have terms of their own
	done
done
