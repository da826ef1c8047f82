package master

import (
	"chubby/daemon/master/watch"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// A subscription is one watch for all of a relay's clients that watch or follow a path. It has a stream to itself,
// and the ID 0. The relay applies the access lists, so everything that it is sent says who may read it.

// maxListBytes bounds the lists in one message. A thousand files may each have 256 readers of their own.
const maxListBytes = wire.MaxPageBytes

// subscribe starts a subscription, or answers again for clients that have joined it at the relay. The answer comes
// after the events so far, which those clients must not get.
func (ws *watches) subscribe(st *stream, q *wire.Query) {
	w := st.watches[0]
	if w == nil && !ws.admitSubscription(st) {
		return
	}
	first := w == nil
	if first {
		w = ws.add(st, 0, q)
		w.Merge() // so that it is sent nothing before its first answer
	}
	answer := func() {
		if first {
			w.Take()
		}
		if ws.send(w); w.Subscriber.follows {
			ws.sendFile(w, q)
		} else {
			ws.answerSubscription(w, q)
		}
	}
	if w.Subscriber.follows {
		ws.afterRound(st, q, answer)
	} else {
		st.whenCaughtUp(answer)
	}
}

// admitSubscription refuses a new one that there is no room for, and then returns false.
func (ws *watches) admitSubscription(st *stream) bool {
	if shared := st.link.sharing; ws.subscriptions >= wire.CrowdedSubscriptions && shared.subscriptions >= wire.SpareSubscriptions {
		st.refuse(wire.Errorf(wire.Code_LIMIT_EXCEEDED, "the programs on %q watch %d paths, and the limit is %d while the cell's members watch over %d; watch directories instead of their files",
			st.link.origin.Name, shared.subscriptions, wire.SpareSubscriptions, wire.CrowdedSubscriptions))
	}
	return !st.closed
}

func (ws *watches) answerSubscription(w *streamWatch, q *wire.Query) {
	to, st := w.Subscriber, w.Subscriber.stream
	to.acl = ws.machine.ACLAt(w.Path)
	answer := &wire.Answer{Index: ws.machine.Index(), Readers: st.readersOf(to.acl)}
	if q.AfterNumber != 0 {
		var missed []watch.Change
		missed, answer.WholeAfter = w.Missed(ws.history, q.AfterNumber)
		answer.Missed = st.eventsOf(missed)
	}
	st.answer(q, answer)
}

// updateReaders tells a subscription if its path has come under another ACL.
func (ws *watches) updateReaders(w *streamWatch) {
	to, st, acl := w.Subscriber, w.Subscriber.stream, ws.machine.ACLAt(w.Path)
	switch {
	case to.acl == nil || acl == to.acl || !st.mayRead(acl) && !st.mayRead(to.acl):
	case !to.follows:
		to.acl = acl
		st.answer(&wire.Query{}, &wire.Answer{Readers: st.readersOf(acl)})
	case !w.Pending():
		w.Merge()
		ws.flush(w)
	}
}

func (ws *watches) countSubscription(st *stream, step int) {
	if st.session == nil {
		ws.subscriptions += step
		st.link.sharing.subscriptions += step
	}
}

// addReaders says of each event who may hear of it. If that is too much to say, one RESYNC stands for them all.
func (st *stream) addReaders(events *wire.Events, changes []watch.Change) {
	places, bytes := map[*state.ACL]uint32{}, 0
	for i, c := range changes {
		event := events.Events[i]
		event.Index = c.Index
		for _, acl := range []*state.ACL{c.ACL, c.OldACL} {
			if acl == nil {
				continue
			}
			if _, listed := places[acl]; !listed {
				readers := st.readersOf(acl)
				places[acl], events.Lists, bytes = uint32(len(events.Lists)), append(events.Lists, readers), bytes+readers.SizeVT()
			}
			event.Readers = append(event.Readers, places[acl])
		}
		if bytes > maxListBytes {
			events.Lists, events.Events = nil, []*wire.Event{{Kind: wire.Event_RESYNC, Index: changes[len(changes)-1].Index}}
			return
		}
	}
}
