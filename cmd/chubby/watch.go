package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/proctree"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

func init() { register(newWatchCommand) }

func newWatchCommand() *cobra.Command {
	var recursive bool
	var limit uint
	var hook proctree.Hook
	cmd := &cobra.Command{
		Use:     "watch PATH",
		GroupID: groupFiles,
		Short:   "Print changes to a path and its children as they happen",
		Long: `Print changes to a path and its children as they happen, one a line. The path need not exist.

The kinds are created, changed, deleted, lock, failover, jeopardy, safe and resync. After resync,
changes may have been missed: read again. A line on standard error says when the watch is active.

--count counts the path's events, and resync, which stands for those that were missed. It does not
count failover, jeopardy and safe, which are news of the session.

--exec prints no events. It runs a line at the start and after changes, through any outage or expiry,
with the state as JSON on standard input. --count then counts the runs.`,
		Example: `  chubby watch -r /app
  chubby watch --json --count 1 /db/primary
  chubby watch /services/web --exec 'jq -r ".files[]" > servers'`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completePath,
	}
	printEvents := onPath(func(ctx context.Context, s *client.Session, path string) error {
		watch, err := s.Watch(ctx, path, recursive)
		if err != nil {
			return err
		}
		notef("watching %s", path)
		for seen := uint(0); limit == 0 || seen < limit; {
			event, err := watch.Next(ctx)
			if err == nil {
				err = printEvent(event, wantsJSON(cmd))
			}
			if err != nil {
				return err
			}
			if countsAsChange(event.Kind) {
				seen++
			}
		}
		return nil
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if hook.Line == "" {
			return printEvents(cmd, args)
		}
		path, invalid := wire.CleanPath(args[0])
		if invalid != nil {
			return invalid
		} else if err := exportPath(path); err != nil {
			return err
		}
		return withClient(clientOptions(), watchExec{path, recursive, limit, hook}.run)
	}
	hookFlag(cmd, &hook, "exec", "run this `LINE` with the shell, with the state on its standard input")
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "watch everything below it")
	cmd.Flags().UintVarP(&limit, "count", "n", 0, "exit after `N` events of the path")
	return jsonFlag(cmd)
}

// countsAsChange reports whether -n counts an event. A resync counts: it may stand for the very change that
// a script waits for, which would then never come.
func countsAsChange(kind client.EventKind) bool {
	return kind != client.Failover && kind != client.InJeopardy && kind != client.SafeAgain
}

func printEvent(event client.Event, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(shape.EventOf(event))
	}
	_, err := fmt.Println(event.Kind, escape(event.Path))
	return err
}
