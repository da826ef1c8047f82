package installer

import (
	_ "embed"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"chubby/internal/local"
	"chubby/internal/wire"
)

//go:embed chubby.service
var unitTemplate string

// unitFor returns the unit file. The paths must have passed checkPath.
func unitFor(s Service) string {
	path := strings.NewReplacer("%", "%%").Replace
	argument := strings.NewReplacer("%", "%%", "$", "$$").Replace // systemd expands $ only in arguments
	return strings.NewReplacer(
		"@PROGRAM@", path(s.Executable),
		"@DATA@", path(s.DataDir),
		"@DATA_ARGUMENT@", argument(s.DataDir),
		"@SOCKET@", local.ServiceAddress(),
	).Replace(unitTemplate)
}

// serviceIn is the inverse of unitFor. It must also read the units of earlier releases.
func serviceIn(unit string) (s Service, ours bool) {
	found := regexp.MustCompile(`(?m)^ExecStart="([^"]+)" serve --data "([^"]+)"`).FindStringSubmatch(unit)
	if found == nil {
		return s, false
	}
	return Service{
		Executable: strings.ReplaceAll(found[1], "%%", "%"),
		DataDir:    strings.NewReplacer("%%", "%", "$$", "$").Replace(found[2]),
	}, true
}

// checkPath refuses what systemd does not take in a path, and the folders that the unit hides.
func checkPath(path string) error {
	if !utf8.ValidString(path) || strings.ContainsAny(path, `"'\`) || strings.ContainsFunc(path, unicode.IsControl) {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "a service cannot use %q; choose a path without quotes, backslashes or control characters", path)
	}
	for _, temporary := range []string{"/tmp", "/var/tmp", "/run", "/var/run", "/dev"} {
		if strings.HasPrefix(path+"/", temporary+"/") {
			return wire.Errorf(wire.Code_INVALID_ARGUMENT, "a service cannot use %s, since files under %s do not last; choose another place", path, temporary)
		}
	}
	return nil
}
