package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/wire"
)

func init() { register(newWaitCommand) }

// waitJob is one `chubby wait`, as its command line describes it.
type waitJob struct {
	path     string
	gone     bool
	children uint
	patience time.Duration
}

func newWaitCommand() *cobra.Command {
	j := new(waitJob)
	cmd := &cobra.Command{
		Use:     "wait PATH",
		GroupID: groupFiles,
		Short:   "Wait until a path exists, is gone, or has enough children",
		Long: `Wait until a path exists, is gone, or has enough children, through any outage of the cell.
A state that lasts only an instant may be missed.

When -w runs out, the exit code is 1, or 69 if the cell is out of reach. --timeout also sets -w.`,
		Example: `  chubby wait /app/ready
  chubby wait --gone -w 30s /services/web/a
  chubby wait --children 3 /job/arrived`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completePath,
		RunE: func(cmd *cobra.Command, args []string) error {
			var invalid *wire.Error
			if j.path, invalid = wire.CleanPath(args[0]); invalid != nil {
				return invalid
			}
			if j.gone && cmd.Flags().Changed("children") {
				return usagef("give --gone or --children, not both")
			}
			limited := cmd.Flags().Changed("wait")
			if !limited && cmd.Flags().Changed("timeout") { // as in lock
				limited, j.patience = true, cellFlags.timeout
			}
			met := j.exists
			if cmd.Flags().Changed("children") {
				met = j.hasChildren
			}
			return withClient(clientOptions(), func(ctx context.Context, c *client.Client) error {
				if limited {
					return j.awaitInTime(ctx, c, met)
				}
				return j.await(ctx, c, met)
			})
		},
	}
	cmd.Flags().BoolVar(&j.gone, "gone", false, "wait until it does not exist")
	cmd.Flags().UintVar(&j.children, "children", 0, "wait until it is a directory with at least `N` children")
	cmd.Flags().VarP((*duration)(&j.patience), "wait", "w", "give up after this long; 0 looks once")
	return cmd
}

// condition looks at the cell once.
type condition func(context.Context, *client.Client) (bool, error)

func (j *waitJob) exists(ctx context.Context, c *client.Client) (bool, error) {
	exists, err := c.Exists(ctx, j.path)
	return err == nil && exists != j.gone, err
}

func (j *waitJob) hasChildren(ctx context.Context, c *client.Client) (bool, error) {
	entries, err := c.Entries(ctx, j.path)
	if errors.Is(err, client.ErrNotFound) {
		return false, nil
	}
	return err == nil && uint(len(entries)) >= j.children, err
}

// awaitInTime ends with one more look, since only that tells "no" from a cell that is out of reach.
func (j *waitJob) awaitInTime(ctx context.Context, c *client.Client, met condition) error {
	lastLook := callTimeout()
	if j.patience > 0 {
		waiting, cancel := context.WithTimeout(ctx, j.patience)
		defer cancel()
		if err := j.await(waiting, c, met); err == nil || waiting.Err() == nil {
			return err
		}
		lastLook = min(lastLook, 2*time.Second)
	}
	ctx, cancel := context.WithTimeout(ctx, lastLook)
	defer cancel()
	ok, err := met(ctx, c)
	if err == nil && !ok {
		return fmt.Errorf("gave up on %s after %v", j.path, j.patience)
	}
	return err
}

func (j *waitJob) await(ctx context.Context, c *client.Client, met condition) error {
	for {
		_, err := onceReachable(ctx, func() (any, error) { return nil, j.watchUntil(ctx, c, met) })
		if !errors.Is(err, client.ErrSessionExpired) {
			return err
		}
	}
}

// watchUntil looks again after each burst of events, for as long as one session lasts.
func (j *waitJob) watchUntil(ctx context.Context, c *client.Client, met condition) error {
	watch, err := c.Watch(ctx, j.path, false)
	if err != nil {
		return err
	}
	defer watch.Close()
	for {
		if ok, err := met(ctx, c); ok || err != nil {
			return err
		}
		if _, err := watch.Next(ctx); err != nil {
			return err
		}
		for more := true; more; {
			_, more, _ = watch.Poll()
		}
	}
}
