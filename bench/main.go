//go:build linux

// Command bench measures Chubby on real daemons, alone and beside etcd and ZooKeeper.
// Run it from the top of the checkout, or through `make bench`.
//
// Any error or wrong result ends the run: see fail.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	self, _ = os.Executable()
	built   = filepath.Dir(filepath.Dir(self)) // the Makefile's BUILD

	suitesFlag  = flag.String("suites", "compare", "a list from compare, crowd, http, latency, scale, wide, cloud and dns")
	casesFlag   = flag.String("cases", "", "run only the cases whose names match this `regexp`, in any letter case")
	systemsFlag = flag.String("systems", "", "a list from chubby, etcd and zookeeper (default: those installed)")
	clientsFlag = flag.String("clients", "go,c,python,asyncio,command", "the columns of the wide suite")
	rounds      = flag.Int("rounds", 3, "rounds of each case")
	seconds     = flag.Float64("seconds", 1.5, "the length of a round; the wide suite takes a fifth")
	warmSeconds = flag.Float64("warm", 30, "seconds of load that warm ZooKeeper's JVM; the others get a tenth")
	tlsFlag     = flag.Bool("tls", false, "compare and cloud: etcd and ZooKeeper use mutual TLS too, with clients and among servers")

	chubbyBinary = flag.String("chubby", filepath.Join(built, "bin", "chubby"), "the chubby `binary`")
	etcdBinary   = flag.String("etcd", filepath.Join(cacheDir(), "chubby", "etcd-3.7.4"), "the etcd `binary`")
	zookeeperJar = flag.String("zookeeper", "/usr/share/java/zookeeper.jar", "ZooKeeper's `jar`")
	consulBinary = flag.String("consul", filepath.Join(cacheDir(), "chubby", "consul-1.7.3", "bin", "consul"), "dns: the consul `binary`")
	python       = flag.String("python", "/usr/bin/python3", "the `interpreter` for both Chubby's package and kazoo")

	dataFlag = flag.String("data", "/var/tmp", "a `folder` on the disk to measure")
	outFlag  = flag.String("out", filepath.Join(built, "bench", "results"), "write `PREFIX`.json, .md and .svg")
	fromFlag = flag.String("from", "", "measure nothing, and draw the table and the chart from this JSON `file`")

	sizesFlag   = flag.String("sizes", "1000,5000,10000", "crowd: a list of numbers of sessions")
	faultRounds = flag.Int("faults", 1, "crowd and scale: rounds of each fault")
	profileFlag = flag.String("profile", "", "crowd and scale: have perf record each case into this `folder`; -chubby should have its symbols")

	relayedSessions = flag.Int("relayed", 100_000, "scale: sessions through agents")
	directSessions  = flag.Int("direct", 10_000, "scale: sessions on the network")
	readingSessions = flag.Int("readers", 3000, "scale: sessions that read through their caches")
	mostAgents      = flag.Int("agents", 500, "scale: agents, all in one process")
	mostFiles       = flag.Int("files", 1_000_000, "scale: files")
	mostLocks       = flag.Int("locks", 100_000, "scale: held locks")
	syncDelay       = flag.Duration("sync-delay", 2*time.Millisecond, "cloud: added to every sync")
	linkDelay       = flag.Duration("link-delay", time.Millisecond, "cloud: added to every link, in each direction")

	suites = map[string]func(){
		"compare": compareSuite, "crowd": crowdSuite, "latency": latencySuite, "scale": scaleSuite, "wide": wideSuite, "cloud": cloudSuite,
		"http": httpSuite,
		"dns":  dnsSuite,
	}
	casePattern *regexp.Regexp
)

func main() {
	log.SetFlags(0)
	if len(os.Args) > 2 && os.Args[1] == "child" {
		runChild(os.Args[2], os.Args[3:])
		return
	}
	parseFlags()
	if *fromFlag != "" {
		results.load(*fromFlag)
		must(results.publish())
		return
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed output must not skip the clean-up
	go func() { finish(fmt.Sprint("stopped: ", <-signals), false) }()

	forgetSettings()
	makeScratch()
	if *tlsFlag {
		makeCertificates()
	}
	results.describeRun()
	for _, name := range list(*suitesFlag) {
		results.suite = name
		suites[name]()
	}
	check(len(results.Rows) > 0, "no case of %s matches %q", *suitesFlag, *casesFlag)
	finish("", false)
}

func parseFlags() {
	flag.Parse()
	check(flag.NArg() == 0, "unexpected argument %q: see -help", flag.Arg(0))
	check(*rounds > 0 && *faultRounds > 0 && *seconds > 0, "-rounds, -faults and -seconds must be positive")
	check(min(*relayedSessions, *directSessions, *readingSessions, *mostAgents) > 0 && *mostFiles > fewFiles && *mostLocks > fewLocks,
		"the scale suite needs some sessions and agents, over %d files and over %d locks", fewFiles, fewLocks)
	crowdSizes()
	checkNames("suite", *suitesFlag, suites)
	checkNames("system", *systemsFlag, systems)
	checkNames("client", *clientsFlag, workers)
	for _, name := range list(*suitesFlag) {
		check(!*tlsFlag || name == "compare" || name == "cloud", "-tls is for the suites compare and cloud, and not for %s", name)
	}
	var err error
	casePattern, err = regexp.Compile("(?i)" + *casesFlag)
	must(err)
}

func checkNames[T any](kind, names string, known map[string]T) {
	for _, name := range list(names) {
		_, ok := known[name]
		check(ok, "there is no %s %q: see -help", kind, name)
	}
}

// forgetSettings leaves every daemon with its defaults, and keeps clients from the user's own cell.
func forgetSettings() {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "CHUBBY_") || strings.HasPrefix(name, "ETCD_") || name == authorityVariable {
			must(os.Unsetenv(name))
		}
	}
}

func cacheDir() string {
	dir, _ := os.UserCacheDir()
	return dir
}

func list(names string) []string {
	return strings.FieldsFunc(names, func(r rune) bool { return r == ',' })
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// wanted reports whether -cases selects any of the rows that one measurement fills.
func wanted(rows ...*row) bool {
	return slices.ContainsFunc(rows, func(r *row) bool { return casePattern.MatchString(r.Case) })
}

// fail ends the run from any goroutine, and shows the ends of the children's logs.
func fail(format string, args ...any) { finish(fmt.Sprintf(format, args...), true) }

func check(ok bool, format string, args ...any) {
	if !ok {
		fail(format, args...)
	}
}

func must(err error) {
	if err != nil {
		fail("%v", err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

// finish ends every child, removes their data, reports what was measured so far and exits.
func finish(problem string, showLogs bool) {
	killChildren()
	if showLogs {
		printLogs()
	}
	_ = os.RemoveAll(scratch)
	if err := results.publish(); err != nil {
		problem = strings.TrimSpace(problem + "\n" + err.Error())
	}
	if problem != "" {
		log.Fatal("bench: ", problem)
	}
	os.Exit(0)
}
