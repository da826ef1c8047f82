package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/shape"
)

func init() { register(newHistoryCommand) }

const timeLayout = "2006-01-02 15:04:05.000"

func newHistoryCommand() *cobra.Command {
	var options client.HistoryOptions
	var follow bool
	var limit uint
	cmd := &cobra.Command{
		Use:     "history [PATH]",
		GroupID: groupCell,
		Short:   "Show who locked, changed and deleted what, why sessions ended, and what administrators did",
		Long: `Show who locked, changed and deleted what, why sessions ended, and what administrators did.

With a PATH, show what happened at or below it, and the deletion of any tree that it was in. Without
--since or --count, show the latest 100 records. Times are the master's, in this host's time zone.

An administrator sees every record. Others see those of the paths that they may read, and the ends of
their own sessions. With --follow, --json prints one record a line.`,
		Example: `  chubby history /db/primary
  chubby history /app --action deleted --since 2h
  chubby history --principal 'deploy@*' --follow`,
		Args:              arguments(0, 1),
		ValidArgsFunction: completePath,
	}
	cmd.RunE = onPath(func(ctx context.Context, s *client.Session, path string) error {
		options.Path, options.Limit = path, int(min(limit, 1<<30))
		if counted := cmd.Flags().Changed("count"); limit == 0 && (counted || !options.Since.IsZero()) {
			options.Limit = -1
		}
		for i, action := range options.Actions {
			options.Actions[i] = strings.TrimSpace(action)
		}
		page, err := s.History(ctx, options)
		if err != nil {
			return err
		}
		if page.Earlier != 0 && limit == 0 {
			notef("these are the latest %d records; for more, give --since or --count", len(page.Records))
		}
		if err := printHistory(cmd, page, follow, true); err != nil || !follow {
			return err
		}
		for page, err := range s.FollowHistory(ctx, options, page.Newest) {
			if err == nil {
				err = printHistory(cmd, page, true, false)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	flags := cmd.Flags()
	flags.Func("since", "only records from the last `DURATION`, or since a time such as '2027-01-31 14:00'", func(text string) (err error) {
		options.Since, err = shape.ParseSince(strings.TrimSpace(text))
		return err
	})
	flags.Func("principal", "only what `NAME` did; also user@* or *@member", setNotEmpty(&options.Principal))
	flags.Uint64Var(&options.Session, "session", 0, "only what the session with this `ID` did")
	flags.StringSliceVar(&options.Actions, "action", nil, "only these `ACTIONS`, such as deleted,lost")
	flags.UintVarP(&limit, "count", "n", 0, "the latest `N` records, or all of them for 0")
	flags.BoolVarP(&follow, "follow", "f", false, "go on to print records as they come")
	return jsonFlag(cmd)
}

func printHistory(cmd *cobra.Command, page client.HistoryPage, following, first bool) error {
	if !page.DroppedUntil.IsZero() {
		notef("some records up to %s have been dropped to make room", page.DroppedUntil.Format(timeLayout))
	}
	if following && wantsJSON(cmd) {
		lines := json.NewEncoder(os.Stdout)
		lines.SetEscapeHTML(false)
		for _, r := range page.Records {
			if err := lines.Encode(r); err != nil {
				return err
			}
		}
		return nil
	}
	return show(cmd, append([]client.HistoryRecord{}, page.Records...), func(t *table) {
		if first {
			t.heading("TIME", "ACTION", "PATH", "PRINCIPAL", "HOST", "PID", "SESSION", "DETAIL")
		}
		for _, r := range page.Records {
			t.row(r.Time.Format(timeLayout), r.Action, r.Path, r.Principal, r.Host, unlessZero(r.PID), unlessZero(r.Session), historyDetail(r))
		}
	})
}

func unlessZero[N int | uint32 | uint64](n N) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

func historyDetail(r client.HistoryRecord) string {
	var parts []string
	if r.Token != 0 {
		parts = append(parts, fmt.Sprint("token ", r.Token))
	}
	if r.Generation != 0 {
		parts = append(parts, fmt.Sprint("generation ", r.Generation))
	}
	if r.LastedMs != 0 {
		parts = append(parts, fmt.Sprint("after ", time.Duration(r.LastedMs)*time.Millisecond))
	}
	if r.Detail != "" {
		parts = append(parts, r.Detail)
	}
	return strings.Join(parts, ", ")
}
