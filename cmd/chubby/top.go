package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

func init() { register(newTopCommand) }

type topResult struct {
	Total   callerResult   `json:"total"`
	Callers []callerResult `json:"callers"`
}

// callerResult has its figures for one second.
type callerResult struct {
	Principal string `json:"principal,omitempty"`
	Host      string `json:"host,omitempty"`
	PID       uint32 `json:"pid,omitempty"`
	Path      string `json:"path,omitempty"`
	Connects  uint64 `json:"connects"`
	Writes    uint64 `json:"writes"`
	Locks     uint64 `json:"locks"`
	Reads     uint64 `json:"reads"`
	Others    uint64 `json:"others"`
	Failures  uint64 `json:"failures"`
	BytesIn   uint64 `json:"bytes_in"`
	BytesOut  uint64 `json:"bytes_out"`
}

func topResultOf(traffic *client.Traffic, limit uint) topResult {
	rate := func(n uint64) uint64 { return uint64(math.Ceil(float64(n) * 1000 / float64(max(1, traffic.Ms)))) }
	resultOf := func(c *wire.Caller) callerResult {
		return callerResult{
			c.Principal, c.Host, c.Pid, c.Path,
			rate(c.Connects), rate(c.Writes), rate(c.Locks), rate(c.Reads), rate(c.Others), rate(c.Failures), rate(c.BytesIn), rate(c.BytesOut),
		}
	}
	return topResult{resultOf(traffic.Total), shape.List(traffic.Callers[:min(uint(len(traffic.Callers)), limit)], resultOf)}
}

func newTopCommand() *cobra.Command {
	var follow bool
	var limit uint
	cmd := &cobra.Command{
		Use:     "top",
		GroupID: groupCell,
		Short:   "Show who loads the cell",
		Long: `Count the master's requests for a second, and show them by principal and host, the busiest first.
Every figure is for one second. A row may add up several programs; PID and PATH are those of the latest request.
A row without a PID has the reads that the member under HOST made for that principal, to fill its cache.

Reads that a client's or a member's cache answers never reach the master, and are not shown. Nor
are KeepAlives: 'chubby sessions' shows who has the sessions. It needs an administrator.`,
		Example: `  chubby top
  chubby top --follow --count 5`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withSession(func(ctx context.Context, s *client.Session) error {
				for {
					traffic, err := s.Traffic(ctx)
					if err != nil {
						return err
					}
					if err := printTop(cmd, topResultOf(traffic, limit), follow); err != nil || !follow {
						return err
					}
				}
			})
		},
	}
	cmd.Flags().UintVarP(&limit, "count", "n", 20, "show the `N` busiest, up to 100")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on, with a table or a line of JSON each second")
	return jsonFlag(cmd)
}

func printTop(cmd *cobra.Command, top topResult, following bool) error {
	if following && wantsJSON(cmd) {
		return json.NewEncoder(os.Stdout).Encode(top)
	}
	return show(cmd, top, func(t *table) {
		t.heading("PRINCIPAL", "HOST", "PID", "CONNECTS", "WRITES", "LOCKS", "READS", "OTHER", "FAILED", "IN", "OUT", "PATH")
		top.Total.Principal = "(all)"
		for _, c := range append(top.Callers, top.Total) {
			t.row(c.Principal, c.Host, unlessZero(c.PID), c.Connects, c.Writes, c.Locks, c.Reads, c.Others, c.Failures, byteSize(c.BytesIn), byteSize(c.BytesOut), c.Path)
		}
		if following {
			fmt.Fprintln(t.columns)
		}
	})
}
