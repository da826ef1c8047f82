package checkout

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chubby/tests/cell"
)

const driverPackage = "internal/testkit/driver"

// Drivers are command lines for cell.LaunchDriver, by language: go, c, python and asyncio.
type Drivers map[string][]string

// BuildDrivers makes the drivers of a checkout whose library is built. They run on copies, so the checkout
// may change meanwhile. The Go driver is cell.GoDriver.
func BuildDrivers(t testing.TB, root string) Drivers {
	t.Helper()
	return buildDrivers(t, root, cell.GoDriver(t))
}

// BuildReleasedDrivers is for a checkout of the release, into which today's driver package has been copied.
// It leaves out the calls that the release lacks.
func BuildReleasedDrivers(t testing.TB, root string) Drivers {
	t.Helper()
	program := filepath.Join(t.TempDir(), "driver")
	run(t, "go", "build", "-C", root, "-tags=released", "-trimpath", "-buildvcs=false", "-o", program, "./"+driverPackage+"/main")
	return buildDrivers(t, root, []string{program}, "-DRELEASED")
}

func buildDrivers(t testing.TB, root string, goDriver []string, cFlags ...string) Drivers {
	t.Helper()
	dir := t.TempDir()
	library := dir + "/libchubby.so.1"
	cell.OK(t, os.CopyFS(dir, os.DirFS(filepath.Join(root, driverPackage, "testdata"))))
	run(t, "cp", "-RL", root+"/build/lib/libchubby.so.1", root+"/bindings/python/src/chubby", dir)
	run(t, "cc", slices.Concat(strings.Fields(strictC), cFlags,
		[]string{"-I" + root + "/bindings/c/include", "-o", dir + "/driver", dir + "/driver.c", library, "-pthread"})...)
	python := func(form string) []string {
		return []string{"env", "CHUBBY_LIBRARY=" + library, "python3", "-W", "error", dir + "/driver.py", form}
	}
	return Drivers{"go": goDriver, "c": {"env", "LD_LIBRARY_PATH=" + dir, dir + "/driver"}, "python": python("python"), "asyncio": python("asyncio")}
}

// COnLibraryOf runs the C driver as it was built, with the library of another checkout.
func (d Drivers) COnLibraryOf(other Drivers) []string {
	return []string{"env", other["c"][1], d["c"][2]}
}
