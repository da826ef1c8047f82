package crowds

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"

	"chubby/client"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

// This file is the careless program. It runs in a process of its own, as another principal than the bystander.

const (
	neighbourArgument = "neighbour"
	ready             = "ready"
	nobody            = 65534
	largeFiles        = 50
)

type neighbour struct {
	ctx     context.Context
	options client.Options
	count   int
	told    sync.Map // the codes of the errors that it has printed
}

// habits set a neighbour going, and return.
var habits = map[string]func(n *neighbour){
	"watches a tree": func(n *neighbour) {
		n.sessions(func(s *client.Session) {
			if w, err := s.Watch(n.ctx, "/app", true); n.ok(err) {
				go forever(func() { _, err := w.Next(n.ctx); n.ok(err) })
			}
		})
	},
	"follows a file": func(n *neighbour) {
		n.sessions(func(s *client.Session) { _, err := s.Follow(n.ctx, "/hot"); n.ok(err) })
	},
	"leaks watches": func(n *neighbour) {
		n.sessions(func(s *client.Session) {
			for range wire.MaxWatches {
				_, err := s.Watch(n.ctx, "/app", true)
				n.ok(err)
			}
		})
		s := n.connect()
		go forever(func() { n.ok(fill(n.ctx, s, "/app", 1000, 10)) })
	},
	"reads large files": func(n *neighbour) {
		n.options.NoCache = true
		start := make(chan struct{})
		defer close(start)
		n.sessions(func(s *client.Session) {
			for i := range largeFiles {
				go forever(func() { <-start; _, _, err := s.Read(n.ctx, fmt.Sprint("/big/", i)); n.ok(err) })
			}
		})
	},
	"writes large files": func(n *neighbour) { n.write(8, wire.MaxFileBytes) },
	"writes small files": func(n *neighbour) { n.write(1024, 100) },
	"connects": func(n *neighbour) {
		for range n.count {
			go forever(func() {
				if s, err := client.Connect(n.ctx, n.options); n.ok(err) {
					n.ok(s.Close())
				}
			})
		}
	},
}

// runNeighbour takes a habit, a count, an address and credentials. It never returns.
func runNeighbour(args []string) {
	count, _ := strconv.Atoi(args[1])
	n := &neighbour{ctx: context.Background(), count: count, options: client.Options{Cell: args[2], Credentials: args[3], Getenv: cell.NoEnv}}
	if args[3] == "" && os.Getuid() == 0 {
		n.ok(syscall.Setuid(nobody))
	}
	habits[args[0]](n)
	fmt.Println(ready)
	_, _ = os.Stdin.Read(make([]byte, 1)) // a change of user has undone the signal at the parent's death
	os.Exit(0)
}

func forever(step func()) {
	for {
		step()
	}
}

// ok prints the first error of each kind.
func (n *neighbour) ok(err error) bool {
	if _, told := n.told.LoadOrStore(wire.CodeOf(err), true); err != nil && !told {
		fmt.Fprintln(os.Stderr, err)
	}
	return err == nil
}

func (n *neighbour) connect() *client.Session {
	s, err := client.Connect(n.ctx, n.options)
	if !n.ok(err) {
		os.Exit(1)
	}
	return s
}

// sessions opens as many as it was told to, each with a lock.
func (n *neighbour) sessions(use func(*client.Session)) {
	const atOnce = 32
	var opening sync.WaitGroup
	for first := range atOnce {
		opening.Go(func() {
			for i := first; i < n.count; i += atOnce {
				s := n.connect()
				_, err := s.Lock(n.ctx, fmt.Sprint("/locks/", s.ID()), client.LockOptions{})
				n.ok(err)
				use(s)
			}
		})
	}
	opening.Wait()
}

func (n *neighbour) write(inFlight, size int) {
	data := make([]byte, size)
	n.sessions(func(s *client.Session) {
		for i := range inFlight {
			go forever(func() { _, err := s.Write(n.ctx, fmt.Sprint("/big/", i), data, client.WriteOptions{}); n.ok(err) })
		}
	})
}

func fill(ctx context.Context, s *client.Session, dir string, files, size int) error {
	data, step := make([]byte, size), min(wire.MaxEditSteps, wire.MaxEditBytes/2/size)
	for first := 0; first < files; first += step {
		var txn client.Txn
		for i := first; i < min(files, first+step); i++ {
			txn.Write(fmt.Sprint(dir, "/", i), data, nil)
		}
		if _, err := s.Commit(ctx, &txn); err != nil {
			return err
		}
	}
	return nil
}
