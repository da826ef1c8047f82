//go:build faults

package keys

import (
	"testing"

	"chubby/tests/cell"
)

func TestRotationOutlastsEachFaultAtEachStep(t *testing.T) {
	for name, strike := range faults {
		t.Run(name, func(t *testing.T) {
			c := cell.Start(t, cell.Options{Agents: 1, Proxied: true})
			stillHeld := holdEverywhere(t, c, c.Members)
			for steps := range 3 {
				rotateThrough(t, c, steps, strike)
				stillHeld()
			}
		})
	}
}
