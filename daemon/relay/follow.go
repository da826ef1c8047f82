package relay

import (
	"slices"

	"chubby/internal/wire"
)

// maxFileBytes is for the followed files that are kept after they have been passed on. One that is not kept is
// fetched again for the next follower that needs it.
const maxFileBytes = 32 << 20

// tinyFileBytes are kept whatever the total, since the subscription itself takes more.
const tinyFileBytes = 512

// file is the latest of a followed file.
type file struct {
	revision uint64
	err      *wire.Error // as for a directory
	stat     *wire.Stat
	fields   []byte // the Answer, encoded once for all followers
	dropped  bool   // the fields are not kept
}

// keptRevision is 0 if the contents are not at hand. The file may be nil.
func (f *file) keptRevision() uint64 {
	if f == nil || f.dropped {
		return 0
	}
	return f.revision
}

func (sub *subscription) setFile(f *file) {
	if sub.file != nil {
		sub.all.fileBytes -= len(sub.file.fields)
	}
	if sub.file = f; f != nil {
		sub.all.fileBytes += len(f.fields)
	}
}

func (sub *subscription) takeFile(m *wire.Answer) {
	f := &file{revision: m.GetStat().Revision(), err: m.GetError(), stat: m.GetStat()}
	unchanged := sub.file != nil && f.revision == sub.file.revision && f.err == nil && slices.Equal(sub.readers.GetNames(), m.GetReaders().GetNames())
	if !unchanged || sub.file.dropped {
		sub.pending()
	}
	if sub.setReaders(m.GetReaders()); f.revision != 0 && f.revision == sub.file.keptRevision() { // the master may have left out the data
		return
	}
	f.fields = encodeAnswer(m).fields
	sub.setFile(f)
}

func (sub *subscription) dropFileIfOverBudget() {
	if f := sub.file; f != nil && sub.all.fileBytes > maxFileBytes && len(f.fields) > tinyFileBytes && len(sub.news) == 0 && !sub.asking {
		sub.setFile(&file{revision: f.revision, stat: f.stat, dropped: true})
	}
}

// sendFile sends a follower the latest version, unless it has that.
func (w *watcher) sendFile() {
	c, sub := w.client, w.subscription
	switch f := sub.file; {
	case !w.checkReaders(sub.readers):
	case f.err != nil:
		sub.all.stop(w, f.err)
	case w.after == f.revision && w.answered:
	case w.after == f.revision:
		w.answered = true
		c.send(&wire.ServerMessage{Body: &wire.ServerMessage_Answer{Answer: &wire.Answer{Id: w.id, Stat: f.stat}}})
	case w.lags(wire.AnswerWindowBytes):
	case f.dropped:
		sub.ask()
	default:
		w.after, w.answered = f.revision, true
		c.link.SendAnswer(w.id, false, f.fields)
	}
}
