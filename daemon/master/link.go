package master

import (
	"net"
	"time"

	"chubby/internal/wire"
)

// helloTimeout is how long a client's connection may stay open without saying what it wants.
const helloTimeout = 10 * time.Second

// link is one connection: a client's, or a relay's with a stream for each of its clients.
type link struct {
	*wire.Link
	server *Server
	origin Origin
	single bool // it has stream 0 alone

	beforeSend func(*wire.ServerMessage) // nil, except from ServeLocal

	// Guarded by Server.mu.
	streams map[uint32]*stream
	nextID  uint64
	served  bool     // by a leader, and so it is closed when that ends
	turns   []func() // answers that wait their turn: see inTurn
}

// Serve handles a connection until it ends, and closes it.
func (s *Server) Serve(conn net.Conn, from Origin) {
	l := &link{Link: wire.NewLink(conn), server: s, origin: from, single: !from.Member}
	if !l.single {
		l.serve(nil)
		return
	}
	impatient := time.AfterFunc(helloTimeout, l.Close)
	_, message, err := l.receive()
	if impatient.Stop(); err != nil || message.GetHello() == nil {
		l.Close()
		return
	}
	l.serve(message.GetHello())
}

// ServeLocal handles a client on this host, whose Hello the relay has read and vouched for. The relay follows
// the client's session through beforeSend, which is called under the server's mutex and must not block.
func (s *Server) ServeLocal(conn *wire.Link, hello *wire.Hello, from Origin, beforeSend func(*wire.ServerMessage)) {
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
		l.handle(id, message)
		l.WaitUnsent(4 * wire.PauseUnsentBytes) // a peer that does not read is not read from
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

func (l *link) handle(id uint32, message *wire.ClientMessage) {
	s := l.server
	s.mu.Lock()
	defer s.mu.Unlock()
	switch st := l.streams[id]; {
	case st != nil && (message == nil || st.session == nil || st.leader.ended()):
		st.close()
	case st != nil:
		st.leader.handle(st, message)
	case message.GetHello() != nil && uint64(id) >= l.nextID:
		// A relay puts the true user into a stream's first message, and passes on the rest unread. If a
		// closed stream could start again, its client could send a second Hello and name any user.
		l.nextID = uint64(id) + 1
		st = &stream{link: l, id: id, hello: message.GetHello()}
		l.streams[id] = st
		s.onHello(st)
	}
}

func (l *link) congested() bool { return l.Unsent() > wire.PauseUnsentBytes }

// inTurn runs send once the peer has read most of what it was sent, and no other slow work is running.
//
// A client may ask for 64 files of a megabyte and read none. Those answers wait here unmade, at a few
// words each, and the small messages that keep sessions alive pass them.
func (l *link) inTurn(send func()) {
	if l.turns = append(l.turns, send); len(l.turns) == 1 {
		go l.drain()
	}
}

func (l *link) drain() {
	for more := true; more; {
		l.WaitUnsent(wire.PauseUnsentBytes)
		l.server.slowWork.Lock()
		l.server.mu.Lock()
		l.turns[0]()
		l.turns[0], l.turns = nil, l.turns[1:]
		more = len(l.turns) > 0
		l.server.mu.Unlock()
		l.server.slowWork.Unlock()
	}
}
