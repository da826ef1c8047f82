package history

import (
	"slices"
	"strings"

	"chubby/internal/wire"
)

// Actions are all that this build records. docs/history.md says what they mean.
var Actions = []string{
	"locked", "released", "lost", "created", "written", "replaced", "deleted", "session-closed", "session-ended",
	"acl-set", "acl-cleared", "quota-set", "quota-cleared", ForceReleased, "expiry-ordered",
	"invitation-issued", "invitation-revoked", "credentials-issued", "credentials-revoked", "secret-adopted", "keys-rotation",
	"member-joined", "member-removed", "member-forgotten", "master-transferred", "version-raised",
	"backup-started", "backup-saved", "cell-restored",
}

// CheckActions refuses a filter with a word that no record has, since its empty result would read as "nothing happened".
func CheckActions(filter []string) error {
	for _, action := range filter {
		if !slices.Contains(Actions, action) {
			return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the history has no action %.64q; the actions are %s", action, strings.Join(Actions, ", "))
		}
	}
	return nil
}
