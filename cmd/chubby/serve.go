package main

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"chubby/daemon"
	"chubby/daemon/config"
	"chubby/daemon/datadir"
	"chubby/daemon/provision"
	"chubby/internal/pki"
	"chubby/internal/shell"
)

func init() { register(newServeCommand) }

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve --data DIR [--secret-file FILE --seeds A,B,C --expect N]",
		Short: "Run a member in the foreground",
		Long: `Serve runs the member that init, join or restore has prepared in a data folder, until Ctrl-C or
SIGTERM. A master hands over before it stops. This host's programs reach it at DIR/chubby.sock.

With a secret the folder may be empty, and the command is the same on every host, every time. The host
joins the cell at the seeds, or founds one once all the expected replicas are there and empty.

Its settings are in DIR/chubby.toml. A variable (CHUBBY_LOG_LEVEL) beats the file, and a flag
(--log-level) beats both; neither is saved. At SIGHUP the member reads the file again, takes what it
can without a restart, and logs what it cannot.`,
		Example: "  chubby serve --data /var/lib/chubby\n  chubby serve --data ./r1 --metrics 127.0.0.1:7471\n  chubby serve --data /var/lib/chubby --secret-file /etc/chubby.secret --seeds ash,birch,cedar --expect 3",
		GroupID: groupRun,
		Args:    arguments(0, 0),
	}
	member := addMemberFlags(cmd)
	cmd.Flags().StringVar(&member.name, "name", "", "refuse to run a member of any other `NAME`; with a secret, also the name for a new one (default $CHUBBY_NAME, else the host's)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hangUps := catchHangUps()
		settings, err := member.settings()
		if err != nil {
			return err
		}
		if err := member.checkHeld(settings); err != nil {
			return err
		}
		ctx, stop := untilOneOf(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		settings.Reloads = reloadAt(ctx, hangUps, member.dir, member.settings)
		surviveBrokenPipes()
		onReady := func() { go notifyReady() } // the member must serve even if systemd does not read its socket
		return reportBriefly(daemon.Run(ctx, member.dir, settings, onReady))
	}
	return cmd
}

// checkHeld refuses flags that ask for another member than the folder holds.
func (f *memberFlags) checkHeld(settings config.Settings) error {
	switch info, err := datadir.Inspect(f.dir); {
	case err != nil: // it holds none, or the start will say what is wrong
	case f.name != "" && f.name != info.Name:
		return usagef("%s holds the member %q, and a member's name cannot change; leave out --name", f.dir, info.Name)
	case bool(settings.Agent) && info.Role == pki.RoleReplica:
		return usagef("%s holds the replica %q, and a member's role cannot change; leave out --agent", f.dir, info.Name)
	}
	return nil
}

// notifyReady tells systemd, if it is listening, that the member serves.
func notifyReady() {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	conn, err := net.Dial("unixgram", socket)
	if err == nil {
		defer conn.Close()
		_, err = conn.Write([]byte("READY=1"))
	}
	if err != nil {
		notef("cannot tell the service manager that the member is ready: %v", err)
	}
}

// untilSignal returns a context that ends at the first INT, TERM or HUP. A second signal ends the process.
func untilSignal(parent context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return untilOneOf(parent, signals...)
}

func untilOneOf(parent context.Context, signals ...os.Signal) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(parent, signals...)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// memberFlags are those of the commands that make or run a member.
type memberFlags struct {
	cmd       *cobra.Command
	dir, name string
	makesName bool // the command names a new member
	given     config.Settings
}

// addMemberFlags adds --data, and a flag for each setting but those left out.
func addMemberFlags(cmd *cobra.Command, leftOut ...string) *memberFlags {
	f := &memberFlags{cmd: cmd, given: config.Default()}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&f.dir, "data", "", "the data folder, `DIR` (default $CHUBBY_DATA)")
	for _, option := range f.given.Options() {
		if !slices.Contains(leftOut, option.Key) {
			cmd.Flags().Var(option.Value, option.Flag(), option.Summary)
			if _, isSwitch := option.Value.(*config.Switch); isSwitch {
				cmd.Flags().Lookup(option.Flag()).NoOptDefVal = "true"
			}
		}
	}
	return f
}

func (f *memberFlags) withName() *memberFlags {
	f.makesName = true
	f.cmd.Flags().StringVar(&f.name, "name", "", "the member's `NAME`, which never changes (default $CHUBBY_NAME, else the host's)")
	return f
}

// settings reads the data folder's file, which the environment overrides, and the flags override both.
// It also takes the folder and the name from the environment if no flag gave them.
func (f *memberFlags) settings() (config.Settings, error) {
	if f.dir == "" && !f.cmd.Flags().Changed("data") {
		f.dir = strings.TrimSpace(os.Getenv("CHUBBY_DATA"))
	}
	if f.dir == "" {
		return config.Settings{}, usagef("give the data folder with --data DIR")
	}
	if f.makesName && f.name == "" {
		f.name = strings.TrimSpace(os.Getenv("CHUBBY_NAME"))
	}
	settings, err := datadir.LoadSettings(f.dir)
	if err != nil {
		return settings, err
	}
	if err := settings.ApplyEnvironment(os.Getenv); err != nil {
		return settings, err
	}
	for _, option := range settings.Options() {
		if flag := f.cmd.Flags().Lookup(option.Flag()); flag != nil && flag.Changed {
			if err := option.Value.Set(flag.Value.String()); err != nil {
				return settings, usagef("--%s: %v", flag.Name, err)
			}
		}
	}
	if settings.SecretFile != "" {
		settings.Name = cmp.Or(f.name, strings.TrimSpace(os.Getenv("CHUBBY_NAME")))
		if settings.Listen == config.Default().Listen && !f.cmd.Flags().Changed("listen") && os.Getenv("CHUBBY_LISTEN") == "" {
			settings.Listen = settings.ListenForSeeds()
		}
	}
	return settings, nil
}

// announce tells what was made, and what to do next.
func (f *memberFlags) announce(what string, info provision.Result) {
	notef("%s cell %s as the %s %q at %s", what, info.Cell, info.Role, info.Name, info.Address)
	notef("run it with: chubby serve --data %s", shell.Word(f.dir))
}
