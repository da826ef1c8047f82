package membership

import (
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/hashicorp/memberlist"

	"chubby/internal/pki"
)

// encodeMeta gives one field to a line. Readers ignore lines that they do not know.
func encodeMeta(m Member) []byte {
	return fmt.Appendf(nil, "%s\n%s\n%s\n%d", m.Role, m.Name, m.Address, m.Version)
}

func memberOf(node *memberlist.Node) Member {
	fields := append(strings.Split(string(node.Meta), "\n"), "", "", "")
	version, _ := strconv.ParseUint(fields[3], 10, 32) // a member that says nothing runs version 1
	return Member{ID: node.Name, Role: pki.Role(fields[0]), Name: fields[1], Address: fields[2], Version: max(1, uint32(version))}
}

// delegate copies memberlist's events into the book, since memberlist forgets
// the dead and does not keep Node.State current. It runs under memberlist's
// lock, so it must never call memberlist.
type delegate struct {
	book *book
	meta []byte
}

func (d *delegate) NotifyJoin(node *memberlist.Node)   { d.book.alive(memberOf(node)) }
func (d *delegate) NotifyUpdate(node *memberlist.Node) { d.book.alive(memberOf(node)) }
func (d *delegate) NotifyLeave(node *memberlist.Node)  { d.book.gone(node.Name) }

// NotifyConflict is called when a member appears at a new address. memberlist refuses that until the old one
// has timed out, but the book can try it now.
func (d *delegate) NotifyConflict(_, other *memberlist.Node) { d.book.hint(memberOf(other)) }

func (d *delegate) NotifyAlive(node *memberlist.Node) error {
	if d.book.isForgotten(node.Name) {
		return errors.New("it was removed from the cell")
	}
	return nil
}

func (d *delegate) NodeMeta(int) []byte             { return d.meta }
func (d *delegate) NotifyMsg([]byte)                {}
func (d *delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (d *delegate) LocalState(bool) []byte          { return nil }
func (d *delegate) MergeRemoteState([]byte, bool)   {}

// debugWriter takes memberlist's log, which calls every missed probe an error.
// The book logs what matters.
type debugWriter struct{ log *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	// memberlist warns that it runs without encryption, since it cannot know that the transport encrypts.
	if text := strings.TrimSpace(string(line)); !strings.Contains(text, "without encryption") {
		w.log.Debug("gossip", "detail", text)
	}
	return len(line), nil
}
