package discovery

import (
	"net"
	"time"

	"chubby/internal/wire"
)

const helloTimeout = 10 * time.Second

// Redirect serves a client on the network that has dialled an agent. It answers a request for the status.
// Any other client is told where the master is, now and at each change, until it hangs up.
func Redirect(conn net.Conn, view *MasterView, status func() *wire.Status) {
	link := wire.NewLink(conn)
	defer link.Finish()
	_ = conn.SetReadDeadline(time.Now().Add(helloTimeout))
	var message wire.ClientMessage
	if _, payload, err := link.Receive(); err != nil || message.UnmarshalVT(payload) != nil {
		return
	}
	if message.GetHello().GetStatus() {
		link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Status{Status: status()}})
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	gone := make(chan struct{})
	go func() {
		_, _, _ = link.Receive() // a client sends nothing more until it has a Welcome, so this is its hanging up
		close(gone)
	}()
	for {
		master, changed := view.Get()
		link.Send(0, &wire.ServerMessage{Body: &wire.ServerMessage_Redirect{Redirect: master}})
		select {
		case <-changed:
		case <-gone:
			return
		}
	}
}
