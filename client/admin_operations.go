package client

import (
	"context"

	"chubby/internal/wire"
)

// Traffic is the requests that reached the master during about a second, in all and for the 100 busiest callers.
type Traffic = wire.Traffic

// Traffic has the master count its requests for a second. Reads that a cache answers never reach it.
func (a Admin) Traffic(ctx context.Context) (*Traffic, error) {
	answer, err := a.session.query(ctx, &wire.Query{Kind: wire.Query_TRAFFIC})
	return answer.GetTraffic(), err
}

// TransferMaster returns once the named voter is the master. Sessions and locks last, as in any fail-over.
func (a Admin) TransferMaster(ctx context.Context, name string) error {
	_, err := a.session.command(ctx, &wire.Command{Op: &wire.Command_Transfer{Transfer: &wire.Transfer{Name: name}}})
	return err
}

// NoteBackup tells the cell that what Backup wrote is safely stored. The cell reports the age of the last such note.
func (a Admin) NoteBackup(ctx context.Context) error {
	_, err := a.session.command(ctx, &wire.Command{Op: &wire.Command_BackupSaved{BackupSaved: &wire.BackupSaved{}}})
	return err
}
