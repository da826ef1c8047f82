package main

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/spf13/cobra"
)

// cellFlags say how to reach the cell. Empty ones are left to the environment.
var cellFlags struct {
	cell, credentials string
	timeout           time.Duration
}

func addCellFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&cellFlags.cell, "cell", "", "the cell's `ADDRESS`: unix:PATH, pipe:NAME or host[:port],... (default $CHUBBY_CELL, else this host's daemon)")
	flags.StringVar(&cellFlags.credentials, "credentials", "", "a credentials `FILE` (default $CHUBBY_CREDENTIALS)")
	cellFlags.timeout = 10 * time.Second
	flags.Var((*duration)(&cellFlags.timeout), "timeout", "how long to wait for each answer from the cell")
}

// durationFlag adds a flag that takes 500ms, 12s or a bare number of seconds.
func durationFlag(cmd *cobra.Command, p *time.Duration, name string, value time.Duration, usage string) {
	*p = value
	cmd.Flags().Var((*duration)(p), name, usage)
}

type duration time.Duration

func (d *duration) Type() string { return "DURATION" }

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	value, err := time.ParseDuration(text)
	if seconds, bad := strconv.ParseFloat(text, 64); bad == nil && math.Abs(seconds) < math.MaxInt64/1e9 {
		value, err = time.Duration(math.Round(seconds*1e9)), nil
	}
	if err != nil || value < 0 {
		return errors.New("write a duration such as 500ms, 12s or 1h, or a number of seconds")
	}
	*d = duration(value)
	return nil
}

// arguments accepts between least and most arguments, and otherwise shows how the command is used.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return errors.New("usage: " + cmd.UseLine())
		}
		return nil
	}
}
