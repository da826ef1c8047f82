//go:build wine

package windows

import (
	"path/filepath"
	"strings"
	"testing"

	"chubby/tests/cell"
)

// The packages that meet the operating system have their own tests, built here for Windows.
func TestPackages(t *testing.T) {
	t.Parallel()
	binaries, err := filepath.Glob(filepath.Join(programs, "packages", "*.test.exe"))
	cell.OK(t, err)
	cell.Expect(t, len(binaries) > 0, "no package's tests were built")
	for _, binary := range binaries {
		t.Run(strings.TrimSuffix(filepath.Base(binary), ".test.exe"), func(t *testing.T) {
			t.Parallel()
			cmd := built(t, "").Command(binary, "-test.timeout=8m")
			cmd.Dir = t.TempDir()
			if output, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(output), "PASS\n") {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}
