package main

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"chubby/client"
	"chubby/daemon/config"
	"chubby/internal/wire"
)

// cellFlags say how to reach the cell. Empty ones are left to the environment.
var cellFlags struct {
	cell, credentials string
	timeout           time.Duration
}

func addCellFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.Func("cell", "the cell's `ADDRESS`: unix:PATH, pipe:NAME or host[:port],... (default $CHUBBY_CELL, else this host's daemon)", setNotEmpty(&cellFlags.cell))
	flags.Func("credentials", "a credentials `FILE` (default $CHUBBY_CREDENTIALS)", setNotEmpty(&cellFlags.credentials))
	cellFlags.timeout = client.DefaultTimeout
	flags.Var((*duration)(&cellFlags.timeout), "timeout", "how long to wait for each answer from the cell")
}

// setNotEmpty refuses an empty value. Otherwise --cell "$CELL", with that variable unset, would use the
// default cell in silence.
func setNotEmpty(p *string) func(string) error {
	return func(text string) error {
		if *p = text; text == "" {
			return errors.New("give it a value, or leave it out")
		}
		return nil
	}
}

// repeatableFlags either gather their values, or have a variable as their default, and so may also override an alias or a wrapper.
var repeatableFlags = []string{"read", "write", "admin", "address", "cell", "credentials", "data", "name"}

// refuseRepeats has a command's flags that name something take only one value. Otherwise `revoke --id A --id B` would
// leave A working, and exit 0. Of switches, amounts and a member's settings the last counts, as they override each other anyway.
func refuseRepeats(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		_, isSetting := flag.Value.(*config.Text)
		names := slices.Contains([]string{"func", "string"}, flag.Value.Type()) && !isSetting || flag.Name == "session" || flag.Name == "seeds"
		if names && !slices.Contains(repeatableFlags, flag.Name) {
			flag.Value = &singleValue{Value: flag.Value}
		}
	})
}

type singleValue struct {
	pflag.Value
	given *string
}

func (v *singleValue) Set(text string) error {
	if v.given != nil && *v.given != text {
		return errors.New("it was already given another value, and can be given only once")
	}
	v.given = &text
	return v.Value.Set(text)
}

// callTimeout is how long to wait for an answer from the cell.
func callTimeout() time.Duration { return cmp.Or(cellFlags.timeout, client.DefaultTimeout) }

// durationFlag adds a flag that takes 500ms, 12s, 7d or a bare number of seconds.
func durationFlag(cmd *cobra.Command, p *time.Duration, name string, value time.Duration, usage string) {
	*p = value
	cmd.Flags().Var((*duration)(p), name, usage)
}

// duration is a flag's value, with the syntax of durations in the settings file. It prints zero as 0, which the help then leaves out.
type duration time.Duration

func (d *duration) Type() string { return "DURATION" }

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error { return (*config.Duration)(d).Set(text) }

// arguments accepts between least and most arguments, and otherwise shows how the command is used.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return errors.New("usage: " + cmd.UseLine())
		}
		return nil
	}
}

// conditionFlags adds the conditions of a change. An empty one is an error, so that a script's
// unset variable cannot make the change unconditional.
func conditionFlags(cmd *cobra.Command, generation **uint64, sequencer *string) {
	cmd.Flags().Func("if-generation", "only if the generation is `N`, where 0 means that there is no such file", func(text string) error {
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return errors.New("pass a generation that 'chubby stat' printed, or 0")
		}
		*generation = &n
		return nil
	})
	cmd.Flags().Func("sequencer", "only if the hold that `SEQUENCER` names still stands", func(text string) error {
		_, err := wire.ParseSequencer(text)
		*sequencer = text
		return err.Err()
	})
}
