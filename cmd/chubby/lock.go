package main

import (
	"cmp"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/internal/proctree"
	"chubby/internal/wire"
)

func init() { register(newLockCommand) }

// lockJob is one `chubby lock`, as its command line describes it.
type lockJob struct {
	path     string
	command  proctree.Command
	options  client.LockOptions
	note     string
	lease    time.Duration
	wait     time.Duration // 0: for ever, unless options.Try
	busyCode int
	once     string
	verbose  bool
}

func newLockCommand() *cobra.Command {
	job := new(lockJob)
	cmd := &cobra.Command{
		Use:     "lock [flags] PATH [--] COMMAND...",
		GroupID: groupLocks,
		Short:   "Run a command while holding a lock",
		Long: `Run a command while holding a lock: flock(1) for a whole cluster.

Standard input, signals and the exit status pass through. The command gets CHUBBY_TOKEN and
CHUBBY_SEQUENCER. If the lock is about to be lost, the command and all its descendants get TERM
and then KILL before anyone else can have it, and the exit code is 75. Descendants that are
left when the command exits are ended too.`,
		Example: `  chubby lock /db/migrate ./migrate.sh
  chubby lock -w 30 /deploy -c 'git pull && make install'
  chubby lock -n -E 0 --once "$(date -u +%F)" /jobs/report ./report.sh
  chubby lock --limit 3 /restarts systemctl restart web`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     completeLockArguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := job.parse(cmd, args); err != nil {
				return err
			}
			code, err := proctree.Run(job.lease, func(guard *proctree.Guard) int { return report(job.run(guard)) })
			if err != nil {
				return job.explain(err)
			}
			return exitStatus(code)
		},
	}
	job.addFlags(cmd)
	return cmd
}

func (j *lockJob) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVarP(&j.options.Shared, "shared", "s", false, "share the lock with other shared holders")
	flags.BoolFuncP("exclusive", "x", "hold the lock alone (the default); also -e", func(text string) error {
		exclusive, err := strconv.ParseBool(text)
		j.options.Shared = !exclusive
		return err
	})
	flags.IntVar(&j.options.Limit, "limit", 0, "share the lock among at most `N` holders")
	flags.BoolVarP(&j.options.Try, "nonblock", "n", false, "fail if the lock is busy; also --nb and --nonblocking")
	flags.VarP((*duration)(&j.wait), "wait", "w", "fail if the lock is still busy after this long")
	flags.IntVarP(&j.busyCode, "conflict-exit-code", "E", exitNo, "the exit `CODE` when -n or -w fails")
	flags.StringVarP(&j.command.Line, "command", "c", "", "run this `LINE` with the shell")
	flags.StringVar(&j.once, "once", "", "skip the command if it has succeeded under this `KEY`, as recorded in PATH"+onceSuffix)
	flags.StringVar(&j.note, "note", "", "`TEXT` that others see beside this holder")
	flags.BoolVar(&j.verbose, "verbose", false, "explain a wait, a busy lock or a skip even without a terminal")
	durationFlag(cmd, &j.lease, "lease", wire.DefaultLease, "how long the lock outlasts this host's silence; longer rides out longer outages")
	durationFlag(cmd, &j.options.LockDelay, "lock-delay", 0, "keep the lock from others for this long after this holder fails")
	flags.BoolP("close", "o", false, "accepted for flock's sake: the command never inherits the lock's connection")
	for _, alias := range []struct{ name, shorthand, of string }{{"nb", "", "nonblock"}, {"nonblocking", "", "nonblock"}, {"e", "e", "exclusive"}} {
		flags.BoolFuncP(alias.name, alias.shorthand, "", func(text string) error { return flags.Set(alias.of, text) })
		flags.Lookup(alias.name).Hidden = true
	}
}

// parse reads the arguments. Flags may also stand between the path and the command.
func (j *lockJob) parse(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	if err := flags.Parse(args[min(1, len(args)):]); err != nil {
		return usagef("%v; see 'chubby lock --help'", err)
	}
	if help, _ := flags.GetBool("help"); help {
		return cmp.Or(cmd.Help(), error(exitStatus(0)))
	}
	j.command.Args = flags.Args()
	if len(args) == 0 || flags.Changed("command") == (len(j.command.Args) > 0) {
		return usagef("give a path and then either a command or -c LINE, as in: chubby lock /jobs/report ./report.sh")
	}
	path, err := wire.CleanPath(args[0])
	if err != nil {
		return err
	}
	j.path, j.options.Note, j.options.Linger = path, []byte(j.note), true
	if flags.Changed("timeout") && !flags.Changed("wait") { // flock's long name for -w
		j.wait = cellFlags.timeout
	}
	if j.wait == 0 && (flags.Changed("wait") || flags.Changed("timeout")) {
		j.options.Try = true
	}
	j.verbose = j.verbose || isTerminal(os.Stderr)
	return j.validate(flags.Changed)
}

func (j *lockJob) validate(given func(flag string) bool) error {
	switch {
	case j.lease < wire.MinLease || j.lease > wire.MaxLease:
		return usagef("--lease must be between %v and %v", wire.MinLease, wire.MaxLease)
	case j.options.LockDelay > wire.MaxLockDelay:
		return usagef("--lock-delay must be at most %v", wire.MaxLockDelay)
	case len(j.note) > wire.MaxNoteBytes:
		return usagef("the note has %d bytes; the limit is %d", len(j.note), wire.MaxNoteBytes)
	case j.busyCode < 0 || j.busyCode > 255:
		return usagef("-E must be between 0 and 255")
	case given("limit") && j.options.Limit < 1:
		return usagef("--limit must be at least 1")
	case given("limit") && given("exclusive"):
		return usagef("--limit shares the lock: drop it or -x")
	case given("once") && (j.options.Shared || given("limit")):
		return usagef("--once needs an exclusive lock: drop -s and --limit")
	case given("once"):
		return validateOnce(j.path, j.once)
	}
	return nil
}
