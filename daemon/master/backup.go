package master

import (
	"errors"
	"io"

	"chubby/internal/wire"
)

// backup is a snapshot that one stream is fetching, a page at a time.
type backup struct {
	pipe   *io.PipeReader
	offset uint64
	busy   bool // a page is being read
}

func startBackup(snapshot io.WriterTo) *backup {
	reader, writer := io.Pipe()
	go func() {
		_, err := snapshot.WriteTo(writer)
		writer.CloseWithError(err)
	}()
	return &backup{pipe: reader}
}

// stop may be called on nil.
func (b *backup) stop() {
	if b != nil {
		_ = b.pipe.Close()
	}
}

func (r *reads) onBackup(st *stream, q *wire.Query) {
	switch {
	case !st.isAdmin():
		st.answer(q, &wire.Answer{Error: wire.Errorf(wire.Code_PERMISSION_DENIED, "only an administrator may take a backup; run it as root on a replica, or with admin credentials")})
	case st.backup != nil:
		r.sendBackupPage(st, q)
	default:
		r.rounds.confirm(st, func() {
			if st.backup == nil && q.AfterNumber == 0 {
				st.backup = startBackup(r.machine.Backup(st.newestVersion))
				st.leader.proposer.recordAct(st.session, "backup-started")
			}
			r.sendBackupPage(st, q)
		})
	}
}

// sendBackupPage gives only the page that comes next in this stream's backup. A client that has
// reconnected asks for a later page of a snapshot that is gone, and must not get one of another.
func (r *reads) sendBackupPage(st *stream, q *wire.Query) {
	b := st.backup
	if b == nil || b.busy || b.offset != q.AfterNumber {
		st.answer(q, &wire.Answer{Error: wire.Errorf(wire.Code_UNAVAILABLE, "the backup was cut short by a lost connection, or this session has another unfinished; take it again in a new session")})
		return
	}
	b.busy = true
	go func() {
		page := make([]byte, wire.MaxPageBytes)
		n, err := io.ReadFull(b.pipe, page)
		answer := &wire.Answer{Data: page[:n], More: err == nil}
		if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			answer.Error = wire.ToError(err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		b.busy, b.offset = false, b.offset+uint64(n)
		if !answer.More {
			st.backup = nil
		}
		st.answer(q, answer)
	}()
}
