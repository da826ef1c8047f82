package http

import (
	"fmt"
	"net/http"
	"time"

	"chubby/gateway/web"
)

// heartbeatInterval paces the comments by which each end of a quiet stream finds that the other has gone.
const heartbeatInterval = 5 * time.Second

// stream is an answer of server-sent events. A write that fails ends the request's context.
type stream struct {
	w         http.ResponseWriter
	r         *http.Request
	heartbeat *time.Ticker
}

// startStream answers with 200. From then on the handler tells of errors with end, and returns nil.
func startStream(c *call) stream {
	header := c.w.Header()
	header.Set("Content-Type", "text/event-stream")
	header.Set("X-Accel-Buffering", "no") // for nginx
	header.Set("Connection", "close")
	return stream{c.w, c.r, time.NewTicker(heartbeatInterval)}
}

func encodeEvent(name string, data any) []byte {
	return fmt.Appendf(nil, "event: %s\ndata: %s\n", name, web.Encode(data))
}

func (s stream) write(events []byte) {
	web.LimitWrite(s.w, len(events))
	_, _ = s.w.Write(events)
	_ = http.NewResponseController(s.w).Flush()
}

func (s stream) send(name string, data any) { s.write(encodeEvent(name, data)) }

// beat sends nothing to a caller that has yet to read what it was last sent. Many a holder reads only its first event. A
// Unix socket has room for a few hundred writes, however small, and the one that then timed out would end the hold.
func (s stream) beat() {
	if !web.HasBacklog(s.r) {
		s.write([]byte(":\n\n"))
	}
}

// end sends the last event, which says why it is.
func (s stream) end(why error) { s.send("end", web.ErrorOf(why)) }
