//go:build faults

package keys

import (
	"testing"

	"chubby/tests/cell"
)

// A replica and an agent are away throughout, so each fault leaves a bare majority.
func TestRotationOutlastsEachFaultAtEachStep(t *testing.T) {
	for name, strike := range faults {
		t.Run(name, func(t *testing.T) {
			c := cell.Start(t, cell.Options{Replicas: 5, Agents: 2, Proxied: true})
			old, comeBack := identityIn(t, c.Master().Dir).Credentials.Fingerprint(), kill(c.Followers()[0], c.Member("a2"))
			stillHeld := holdEverywhere(t, c, c.Running())
			for steps := range 3 {
				rotateThrough(t, c, steps, strike)
				stillHeld()
			}
			comeBack()
			awaitRotated(t, c, old)
			stillHeld()
			c.MustRun("verify")
		})
	}
}
