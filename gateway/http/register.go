package http

import (
	"context"
	"time"

	"chubby/client"
)

// listedPoll is how often a registration's stream looks for a change in whether the file is there.
const listedPoll = 250 * time.Millisecond

type listing struct {
	Path string `json:"path"`
}

func (g *Gateway) register(c *call) error {
	registration, err := g.registrations.Register(c.r.Context(), c.path, c.body)
	if err != nil {
		return err
	}
	out := startStream(c)
	out.send("listed", listing{c.path})
	names, poll := map[bool]string{true: "listed", false: "unlisted"}, time.NewTicker(listedPoll)
	for listed := true; ; {
		select {
		case <-c.r.Context().Done():
			_ = registration.Close(context.Background())
			out.end(g.whyEnded(client.ErrCancelled))
			return nil
		case <-poll.C:
			if registration.Listed() != listed {
				listed = !listed
				out.send(names[listed], listing{c.path})
			}
		case <-out.heartbeat.C:
			out.beat()
		}
	}
}
