package datadir

import (
	"crypto/rand"
	"os"

	"chubby/internal/fsutil"
)

// JoinClaim returns the secret by which a join that is repeated is known for the same one: see package enrol.
// It is made and saved at the first call, and goes when a member is installed.
func (f *Folder) JoinClaim(sizeBytes int) (claim []byte, resumed bool, err error) {
	claim, err = os.ReadFile(f.path(claimFile))
	if err == nil && len(claim) == sizeBytes {
		return claim, true, nil
	}
	claim = make([]byte, sizeBytes)
	_, _ = rand.Read(claim) // never fails
	if err := fsutil.WriteFile(f.path(claimFile), claim); err != nil {
		return nil, false, explainAccess(err)
	}
	return claim, false, nil
}

// DropJoinClaim is for a join that has certainly had no effect on the cell.
func (f *Folder) DropJoinClaim() { _ = os.Remove(f.path(claimFile)) }
