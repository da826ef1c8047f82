package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"chubby/daemon/config"
	"chubby/daemon/dev"
	"chubby/internal/local"
	"chubby/internal/logqueue"
	"chubby/internal/shell"
)

func init() { register(newDevCommand) }

func newDevCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a ready cell on loopback, for trying and testing",
		Long: `Dev runs a whole cell in one process, until Ctrl-C. Where the system service is not installed, this
user's commands and programs find it with no settings. Its data goes when it ends, unless --data keeps it.

With --json it prints one line, {"cell": ..., "credentials": ...}, once the cell is ready.`,
		Example: "  chubby dev &\n  chubby put /greeting hello\n  chubby dev --replicas 3 --socket /tmp/test.sock --json --exit-with-stdin",
		GroupID: groupRun,
		Args:    arguments(0, 0),
	}
	replicas := cmd.Flags().Int("replicas", 1, "how many replicas to run")
	withStdin := cmd.Flags().Bool("exit-with-stdin", false, "end when standard input closes, as it does when a test's process dies")
	member := addMemberFlags(jsonFlag(cmd), "listen", "advertise", "seeds", "socket_group", "replace_voter_after")
	cmd.Flags().Lookup("data").Usage = "keep the cell in `DIR`, and go on from what is there"
	cmd.Flags().Lookup("log-level").DefValue = "error"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *replicas < 1 || *replicas > dev.MaxReplicas {
			return usagef("--replicas takes 1 to %d", dev.MaxReplicas)
		}
		settings, err := devSettings(member)
		if err != nil {
			return err
		}
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		surviveBrokenPipes()
		if *withStdin {
			go func() {
				_, _ = io.Copy(io.Discard, os.Stdin)
				stop()
			}()
		}
		dir := member.dir
		if dir == "" {
			if dir, err = os.MkdirTemp("", "chubby-dev-"); err != nil {
				return err
			}
			defer os.RemoveAll(dir)
		}
		if dir, err = filepath.Abs(dir); err != nil {
			return err
		}
		present := func(c dev.Cell) { logqueue.Briefly(func() { presentDev(cmd, c) }) }
		return reportBriefly(dev.Run(ctx, dev.Config{Dir: dir, Replicas: *replicas, Settings: settings}, present))
	}
	return cmd
}

// devSettings ignores the environment, whose variables are meant for a real member.
func devSettings(member *memberFlags) (settings config.Settings, err error) {
	settings = member.given
	if !member.cmd.Flags().Changed("log-level") {
		settings.LogLevel = "error"
	}
	if settings.Socket == "" {
		var socket string
		socket, err = local.DevAddress(os.Getenv)
		settings.Socket = config.Text(socket)
	}
	return settings, err
}

func presentDev(cmd *cobra.Command, c dev.Cell) {
	if wantsJSON(cmd) {
		_ = json.NewEncoder(os.Stdout).Encode(c) // if the output is closed, the cell should run all the same
		return
	}
	fmt.Printf("A development cell is ready at %s; Ctrl-C stops it.\n\nIn another terminal, try:\n", printable(c.Socket))
	chubby, job := "chubby", "echo 'only one at a time'"
	if runtime.GOOS == "windows" {
		job = `-c "echo only one at a time"` // echo is no program there
	}
	found, _ := local.DefaultAddress(os.Getenv)
	switch {
	case found == c.Socket && os.Getenv("CHUBBY_CELL")+os.Getenv("CHUBBY_CREDENTIALS") == "":
	case runtime.GOOS == "windows": // cmd.exe and PowerShell set a variable in different ways
		chubby += " --cell " + shell.Word(c.Socket)
	default:
		fmt.Printf("  export CHUBBY_CELL=%s\n", shell.Word(c.Socket))
	}
	fmt.Printf("  %[1]s put /greeting hello\n  %[1]s lock /jobs/report %[2]s\n  %[1]s status\n\n"+
		"To look at it in a browser: %[1]s ui\nTo reach it over TLS instead: --credentials %[3]s\n", chubby, job, shell.Word(c.Credentials))
}
