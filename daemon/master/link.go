package master

import (
	"net"
	"time"

	"chubby/internal/wire"
)

// helloTimeout is how long a client's connection may stay open without saying what it wants.
const helloTimeout = 10 * time.Second

// maxSharedUnsentBytes is for the large answers of all the principals on a shared link together.
const maxSharedUnsentBytes = wire.MaxUnsentBytes / 4

// link is one connection: a client's, or a relay's with a stream for each of its clients.
type link struct {
	*wire.Link
	server *Server
	origin Origin
	single bool // it has stream 0 alone

	beforeSend func(*wire.ServerMessage) // nil, except from Adopt

	// Guarded by Server.mu.
	streams      map[uint32]*stream
	nextID       uint64
	served       bool                // by a leader, and so it is closed when that ends
	turns        map[string][]func() // answers that wait their turn, by owner: see inTurn
	sharing      *sharing            // nil unless the link is shared
	wantsSharing bool                // it was refused that, for the cell's version
}

// Serve handles a connection until it ends, and closes it.
func (s *Server) Serve(conn net.Conn, from Origin) {
	if from.Member {
		(&link{Link: wire.NewLink(conn), server: s, origin: from}).serve(nil)
		return
	}
	l := &link{Link: s.config.Budget.NewLink(conn), server: s, origin: from, single: true}
	impatient := time.AfterFunc(helloTimeout, l.Close)
	_, message, err := l.receive()
	if impatient.Stop(); err != nil || message.GetHello() == nil {
		l.Close()
		return
	}
	l.serve(message.GetHello())
}

// Adopt is Serve for a client whose Hello this member's relay has read. The relay may follow the client's
// session through beforeSend, which is called under the server's mutex and must not block.
func (s *Server) Adopt(conn *wire.Link, hello *wire.Hello, from Origin, beforeSend func(*wire.ServerMessage)) {
	l := &link{Link: conn, server: s, origin: from, single: true, beforeSend: beforeSend}
	l.serve(hello)
}

func (l *link) serve(hello *wire.Hello) {
	s := l.server
	s.tracking.Do(s.trackMaster)
	defer l.drop()
	if !l.register() {
		return
	}
	if hello != nil {
		l.handle(0, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}})
	}
	for {
		id, message, err := l.receive()
		if err != nil || l.single && (id != 0 || message == nil) {
			return
		}
		var cork wire.Cork
		if l.single && message.GetQuery().GetLeased() && !l.HasMore() { // it is answered at once, and no other answer could share the write
			cork = l.Cork()
		}
		shared := l.handle(id, message)
		if cork.Pull(); !shared {
			l.WaitUnsent(2 * wire.LaggingBytes) // a peer that does not read is not read from
		}
	}
}

// receive returns a nil message for the end of a stream, and for one that makes no sense.
func (l *link) receive() (uint32, *wire.ClientMessage, error) {
	id, payload, err := l.Receive()
	message := &wire.ClientMessage{}
	if err != nil || len(payload) == 0 || message.UnmarshalVT(payload) != nil {
		return id, nil, err
	}
	return id, message, nil
}

func (l *link) register() bool {
	s := l.server
	s.mu.Lock()
	defer s.mu.Unlock()
	l.streams = map[uint32]*stream{}
	s.links[l] = struct{}{}
	return s.ctx.Err() == nil
}

func (l *link) drop() {
	s := l.server
	s.mu.Lock()
	defer s.mu.Unlock()
	l.Finish()
	delete(s.links, l)
	for _, st := range l.streams {
		st.close()
	}
}

// handle takes one message, and reports whether the link is shared.
func (l *link) handle(id uint32, message *wire.ClientMessage) (shared bool) {
	s := l.server
	s.mu.Lock()
	defer s.mu.Unlock()
	switch st := l.streams[id]; {
	case st != nil && (message == nil || st.hello != nil || st.leader.ended()):
		st.close()
	case st != nil && st.session == nil:
		st.leader.handleRelay(st, message)
	case st != nil:
		st.leader.handle(st, message)
	case uint64(id) < l.nextID:
		// A relay puts the true user into a stream's first message, and may pass on the rest unread. If a
		// closed stream could start again, its client could send a second Hello and name any user.
	case message.GetHello() != nil:
		st = l.open(id)
		st.hello = message.GetHello()
		s.onHello(st)
	case message != nil && l.sharing != nil && !l.sharing.control.leader.ended():
		st = l.open(id)
		st.leader = l.sharing.control.leader
		st.leader.handleRelay(st, message)
	}
	return l.sharing != nil
}

func (l *link) open(id uint32) *stream {
	l.nextID = uint64(id) + 1
	l.streams[id] = &stream{link: l, id: id}
	return l.streams[id]
}

// behind reports whether a further message of an owner would wait for more than so many bytes.
func (l *link) behind(owner string, bytes int) bool {
	return l.Backlog(owner) > bytes || l.sharing != nil && l.Unsent() > maxSharedUnsentBytes
}

// inTurn runs send once the peer has read most of what it was sent for that owner, and no other slow work is running.
//
// A client may ask for 64 files of a megabyte and read none. Those answers wait here unmade, at a few
// words each, and the small messages that keep sessions alive pass them.
func (l *link) inTurn(owner string, send func()) {
	if l.turns == nil {
		l.turns = map[string][]func(){}
	}
	if l.turns[owner] = append(l.turns[owner], send); len(l.turns[owner]) == 1 {
		go l.drain(owner)
	}
}

func (l *link) drain(owner string) {
	for more := true; more; {
		l.WaitBacklog(owner, wire.AnswerWindowBytes)
		l.WaitUnsent(maxSharedUnsentBytes)
		l.server.slowWork.Lock()
		l.server.mu.Lock()
		l.turns[owner][0]()
		turns := l.turns[owner]
		turns[0], l.turns[owner] = nil, turns[1:]
		if more = len(turns) > 1; !more {
			delete(l.turns, owner)
		}
		l.server.mu.Unlock()
		l.server.slowWork.Unlock()
	}
}
