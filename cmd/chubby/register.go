package main

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/enlist"
	"chubby/internal/proctree"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

func init() { register(newRegisterCommand) }

// registerJob is one `chubby register`, as its command line describes it.
type registerJob struct {
	enlist.Listing
	command      []string
	lease, drain time.Duration
}

func newRegisterCommand() *cobra.Command {
	j := new(registerJob)
	cmd := &cobra.Command{
		Use:     "register [flags] PATH [VALUE] [-- COMMAND...]",
		GroupID: groupFiles,
		Short:   "List a server while it lives and passes its check",
		Long: `Keep an ephemeral file at PATH while a server lives and passes its check. The file comes back after an
expiry or a delete. Without a command, it stays until this one is told to stop.

Nothing that happens to the cell ends the command. TERM, INT and QUIT are passed on once the file is
gone; other signals at once. The exit code is the command's.`,
		Example: `  chubby register /services/web/a 10.0.0.7:80 --check 'curl -fs localhost/health' -- ./server
  chubby register /services/db/a 10.0.0.8:5432 --check pg_isready`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     completePath,
		RunE:                  j.run,
	}
	checkFlags(cmd, &j.Check, &j.Every)
	durationFlag(cmd, &j.drain, "drain", 0, "wait this long between unlisting the command and passing on a signal to stop")
	leaseFlag(cmd, &j.lease, "how long the file outlasts this host's silence")
	return jsonFlag(cmd)
}

func (j *registerJob) prepare(args []string, dash int) error {
	if dash >= 0 {
		args, j.command = args[:dash:dash], args[dash:]
	}
	if len(args) < 1 || len(args) > 2 || dash >= 0 && len(j.command) == 0 {
		return usagef("give a path, perhaps a value, and any command after --, as in: chubby register /services/web/a 10.0.0.7:80 -- ./server")
	}
	if len(args) == 2 && args[1] == "" { // as from a script's unset variable
		return usagef("the value is empty; give the server's address, or leave the value out to list an empty file")
	}
	var invalid *wire.Error
	if j.Path, invalid = wire.CleanPath(args[0]); invalid != nil {
		return invalid
	}
	j.Value, j.Persist = []byte(append(args, "")[1]), len(j.command) > 0
	return cmp.Or(validatePace(j.Every, j.lease), exportPath(j.Path))
}

func (j *registerJob) run(cmd *cobra.Command, args []string) error {
	if err := j.prepare(args, cmd.ArgsLenAtDash()); err != nil {
		return err
	}
	events := newJournal(cmd, j.Path)
	defer events.Flush()
	j.Report = events.report
	options := clientOptions()
	options.Lease, options.NoCache = j.lease, true // a cache lease could hold up writers
	if len(j.command) == 0 {
		return stoppedCleanly(withClient(options, j.Keep))
	}
	signals := proctree.CatchSignals()
	server, err := proctree.StartServer(j.command)
	if err != nil {
		return explainStart(err)
	}
	surviveBrokenPipes()
	c := client.New(options)
	defer c.Close()
	ctx, cancel := context.WithCancel(cmd.Context())
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_ = j.Keep(ctx, c) // with Persist it has no error
	}()
	unlist := func() {
		cancel()
		<-gone
	}
	defer unlist()
	return exitStatus(j.supervise(server, signals, unlist))
}

// supervise passes signals on until the server exits, and returns its exit code.
func (j *registerJob) supervise(server *proctree.Server, signals <-chan os.Signal, unlist func()) int {
	for drain := j.drain; ; {
		select {
		case <-server.Exited:
			return server.Wait()
		case sig := <-signals:
			if proctree.MeansStop(sig) {
				unlist()
				wait.SleepOrWake(context.Background(), drain, server.Exited)
				drain = 0
			}
			server.Signal(sig)
		}
	}
}
