package master

import "chubby/internal/wire"

// lobby holds the Hellos that wait for a master. It tells them of each change of master, and keeps them,
// so that they are answered at once if this member is elected.
type lobby struct {
	self    string // this member's ID
	streams map[*stream]struct{}
	master  *wire.Redirect
}

func (l *lobby) add(st *stream) {
	l.streams[st] = struct{}{}
	l.direct(st)
}

func (l *lobby) setMaster(master *wire.Redirect) {
	l.master = master
	for st := range l.streams {
		l.direct(st)
	}
}

// direct tells a stream where the master is.
func (l *lobby) direct(st *stream) {
	redirect := l.master
	elsewhere := redirect.GetMember() != "" && redirect.Member != l.self
	switch {
	case st.hello.Locate:
	case st.link.origin.Member:
		// A relay's client cannot go elsewhere. Closing its stream makes it ask its relay again.
		if elsewhere {
			st.close()
		}
		return
	case !elsewhere:
		redirect = &wire.Redirect{}
	}
	st.send(&wire.ServerMessage{Body: &wire.ServerMessage_Redirect{Redirect: redirect}})
}

// trackMaster keeps the lobby's idea of the master up to date, from now until the server is closed.
func (s *Server) trackMaster() {
	learn := func() <-chan struct{} {
		master, changed := s.config.Host.Master()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lobby.setMaster(master)
		return changed
	}
	changed := learn()
	go func() {
		for {
			select {
			case <-changed:
				changed = learn()
			case <-s.ctx.Done():
				return
			}
		}
	}()
}

// onHello takes the first message of a stream. Any replica answers those that ask for no session.
func (s *Server) onHello(st *stream) {
	switch hello, verifier := st.hello, s.config.Verifier; {
	case hello.Version != wire.Version:
		st.refuse(wire.Errorf(wire.Code_INVALID_ARGUMENT, "the client speaks version %d of the protocol and this member version %d; upgrade the older", hello.Version, wire.Version))
	case len(st.link.streams) > wire.MaxSessions && st.link.sharing == nil, len(st.link.streams) > maxSharedStreams:
		st.refuse(wire.Errorf(wire.Code_LIMIT_EXCEEDED, "this host has %d connections to the cell, which is the limit", wire.MaxSessions))
	case hello.Status:
		go s.answerAndClose(st, func() *wire.ServerMessage {
			return &wire.ServerMessage{Body: &wire.ServerMessage_Status{Status: s.config.Host.Status(s.ctx)}}
		})
	case hello.Digest != 0 && st.link.origin.Replica && hello.Peer == nil && verifier != nil:
		go s.answerAndClose(st, func() *wire.ServerMessage {
			return &wire.ServerMessage{Body: &wire.ServerMessage_Digest{Digest: verifier.Digest(s.ctx, hello.Digest)}}
		})
	case hello.Probe != "" && st.link.origin.Replica && hello.Peer == nil && s.config.Probe != nil:
		go s.answerAndClose(st, func() *wire.ServerMessage {
			status := &wire.Status{Members: []*wire.MemberStatus{s.config.Probe(s.ctx, hello.Probe)}}
			return &wire.ServerMessage{Body: &wire.ServerMessage_Status{Status: status}}
		})
	case s.leader != nil && !hello.Locate:
		s.leader.greet(st)
	default:
		s.lobby.add(st)
	}
}

// answerAndClose is for an answer that may take a while to work out.
func (s *Server) answerAndClose(st *stream, answer func() *wire.ServerMessage) {
	message := answer()
	s.mu.Lock()
	defer s.mu.Unlock()
	st.send(message)
	st.close()
}
