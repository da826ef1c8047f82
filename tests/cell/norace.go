//go:build !race

package cell

import (
	"os/exec"
	"testing"
)

const raceEnabled = false

func failOnRaces(testing.TB, *exec.Cmd) {}
