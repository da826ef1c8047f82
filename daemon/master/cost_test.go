package master

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"chubby/daemon/consensus"
	"chubby/internal/state"
	"chubby/internal/wire"
)

// rig feeds a replica the entries that a master would make, and keeps the cost of the worst.
type rig struct {
	*Server
	seqs     map[uint64]uint64
	longest  time.Duration
	greatest uint64 // bytes allocated
	entries  int
}

func (r *rig) open(info *wire.OpenSession) uint64 {
	r.run(&wire.Command{Op: &wire.Command_OpenSession{OpenSession: info}})
	return r.machine.Counter()
}

// as numbers a command, and has it acknowledge the one before unless that waits for a lock.
func (r *rig) as(session uint64, c *wire.Command) *wire.Command {
	r.seqs[session]++
	c.Session, c.Seq, c.Acks = session, r.seqs[session], []uint64{r.seqs[session] - 1}
	return c
}

func (r *rig) run(commands ...*wire.Command) {
	for len(commands) > 0 {
		var load state.Load
		n := 0
		for bytes := 0; n < len(commands) && bytes < wire.MaxBatchBytes; n++ {
			if _, fits := load.Add(r.machine, commands[n]); !fits {
				break
			}
			bytes += commands[n].SizeVT()
		}
		data, _ := (&wire.Batch{Version: wire.NewestCellVersion, QuotaBytes: 1 << 40, Commands: commands[:n]}).MarshalVT()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		began := time.Now()
		r.Apply([]consensus.Entry{{Index: r.machine.Index() + 1, Data: data}})
		took := time.Since(began)
		runtime.ReadMemStats(&after)
		r.longest, r.greatest, r.entries = max(r.longest, took), max(r.greatest, after.TotalAlloc-before.TotalAlloc), r.entries+1
		commands = commands[n:]
	}
}

func each(n int, command func(i int) *wire.Command) (commands []*wire.Command) {
	for i := range n {
		commands = append(commands, command(i))
	}
	return commands
}

func edit(n int, step func(i int) *wire.Step) *wire.Command {
	e := &wire.Edit{}
	for i := range n {
		e.Steps = append(e.Steps, step(i))
	}
	return &wire.Command{Op: &wire.Command_Edit{Edit: e}}
}

func acquire(path string, shared bool) *wire.Command {
	return &wire.Command{Op: &wire.Command_Acquire{Acquire: &wire.Acquire{Path: path, Shared: shared}}}
}

func (r *rig) writeFiles(session uint64, n int) {
	r.run(each(n/1000, func(i int) *wire.Command {
		return r.as(session, edit(1000, func(j int) *wire.Step { return &wire.Step{Kind: wire.Step_WRITE, Path: fmt.Sprint("/big/", i*1000+j)} }))
	})...)
}

func (r *rig) openCrowd(via string) (ids []uint64) {
	r.run(slices.Repeat([]*wire.Command{{Op: &wire.Command_OpenSession{OpenSession: &wire.OpenSession{Via: via}}}}, wire.MaxSessions-1)...)
	for i := range uint64(wire.MaxSessions - 1) {
		ids = append(ids, r.machine.Counter()-i)
	}
	return ids
}

var removeBig = &wire.Step{Kind: wire.Step_DELETE, Path: "/big", Recursive: true}

// costly holds the dearest entries that are known. Each prepares a state, and returns the commands to time.
var costly = map[string]func(r *rig, admin uint64) []*wire.Command{
	"deep writes": func(r *rig, admin uint64) []*wire.Command {
		return each(8, func(i int) *wire.Command {
			return r.as(admin, edit(wire.MaxEditNodes/wire.MaxPathDepth, func(j int) *wire.Step {
				return &wire.Step{Kind: wire.Step_WRITE, Path: fmt.Sprint("/", i, "-", j) + strings.Repeat("/"+strings.Repeat("n", 60), wire.MaxPathDepth-1)}
			}))
		})
	},
	"many small deep writes": func(r *rig, admin uint64) []*wire.Command {
		return each(8000, func(i int) *wire.Command {
			return r.as(admin, edit(1, func(int) *wire.Step {
				return &wire.Step{Kind: wire.Step_WRITE, Path: fmt.Sprint("/", i) + strings.Repeat("/a", wire.MaxPathDepth-1)}
			}))
		})
	},
	"long lists": func(r *rig, admin uint64) []*wire.Command {
		long := &wire.Principals{Names: slices.Repeat([]string{strings.Repeat("x", wire.MaxNameBytes)}, wire.MaxACLEntries)}
		set := func(change *wire.AclChange) *wire.Command {
			return r.as(admin, edit(1, func(int) *wire.Step { return &wire.Step{Kind: wire.Step_SET_ACL, Path: "/", Acl: change} }))
		}
		r.run(set(&wire.AclChange{Read: long, Write: long}))
		return each(5000, func(i int) *wire.Command {
			return set(&wire.AclChange{Admin: &wire.Principals{Names: []string{fmt.Sprint(i)}}})
		})
	},
	"failing deletes of 2M files": func(r *rig, admin uint64) []*wire.Command {
		r.writeFiles(admin, 2_000_000)
		return each(5000, func(int) *wire.Command {
			return r.as(admin, edit(2, func(i int) *wire.Step { return []*wire.Step{removeBig, {Path: "/missing"}}[i] }))
		})
	},
	"delete of 2M files with mixed lists": func(r *rig, admin uint64) []*wire.Command {
		r.writeFiles(admin, 2_000_000)
		r.run(r.as(admin, edit(1, func(int) *wire.Step {
			return &wire.Step{Kind: wire.Step_SET_ACL, Path: "/big/0", Acl: &wire.AclChange{Read: &wire.Principals{}}}
		})))
		return []*wire.Command{r.as(r.open(&wire.OpenSession{}), edit(1, func(int) *wire.Step { return removeBig }))}
	},
	"failing deletes of what the same entry has made": func(r *rig, admin uint64) []*wire.Command {
		user := r.open(&wire.OpenSession{})
		return slices.Concat(each(4, func(i int) *wire.Command {
			return r.as(admin, edit(1000, func(j int) *wire.Step { return &wire.Step{Kind: wire.Step_WRITE, Path: fmt.Sprint("/big/", i*1000+j)} }))
		}), each(1, func(int) *wire.Command {
			return r.as(admin, edit(1, func(int) *wire.Step {
				return &wire.Step{Kind: wire.Step_SET_ACL, Path: "/big/999", Acl: &wire.AclChange{Write: &wire.Principals{}}}
			}))
		}), each(5000, func(int) *wire.Command { return r.as(user, edit(1, func(int) *wire.Step { return removeBig })) }))
	},
	"end of the largest session": func(r *rig, admin uint64) []*wire.Command {
		r.run(each(wire.MaxLockRequests, func(i int) *wire.Command { return r.as(admin, acquire(fmt.Sprint("/l/", i), false)) })...)
		r.run(each(wire.MaxEphemeralFiles, func(i int) *wire.Command {
			return r.as(admin, edit(1, func(int) *wire.Step {
				return &wire.Step{Kind: wire.Step_CREATE, Path: fmt.Sprint("/f/", i), Ephemeral: true}
			}))
		})...)
		return []*wire.Command{r.as(admin, &wire.Command{Op: &wire.Command_CloseSession{CloseSession: &wire.CloseSession{}}})}
	},
	"release to every session": func(r *rig, admin uint64) []*wire.Command {
		r.run(r.as(admin, acquire("/l", false)))
		ids := r.openCrowd("")
		r.run(each(len(ids), func(i int) *wire.Command { return r.as(ids[i], acquire("/l", true)) })...)
		return []*wire.Command{r.as(admin, &wire.Command{Op: &wire.Command_Release{Release: &wire.Release{Request: 1}}})}
	},
	"revocation of every session": func(r *rig, admin uint64) []*wire.Command {
		r.run(r.as(admin, &wire.Command{Op: &wire.Command_AddCredential{AddCredential: &wire.Credential{Id: "c", Name: "app"}}}))
		ids := r.openCrowd("c")
		r.run(each(len(ids), func(i int) *wire.Command { return r.as(ids[i], acquire(fmt.Sprint("/l/", i), false)) })...)
		return []*wire.Command{r.as(admin, &wire.Command{Op: &wire.Command_RevokeCredential{RevokeCredential: &wire.Revoke{Name: "app"}}})}
	},
	"skipped numbers": func(r *rig, _ uint64) []*wire.Command {
		ids := r.openCrowd("")
		return each(400, func(i int) *wire.Command {
			r.seqs[ids[i]] += 2*wire.MaxCallsInFlight - 2
			return r.as(ids[i], acquire("/l", true))
		})
	},
}

// BenchmarkCostliestEntry reports the longest that a replica takes over one entry, and the most it allocates.
func BenchmarkCostliestEntry(b *testing.B) {
	for name, prepare := range costly {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r := &rig{Server: New(Config{}), seqs: map[uint64]uint64{}}
				commands := prepare(r, r.open(&wire.OpenSession{Admin: true}))
				runtime.GC()
				r.longest, r.greatest, r.entries = 0, 0, 0
				for r.run(commands...); r.machine.Outstanding().Backlog; {
					r.run(&wire.Command{Op: &wire.Command_Continue{Continue: &wire.Continue{}}})
				}
				b.ReportMetric(float64(r.longest.Milliseconds()), "ms/worst")
				b.ReportMetric(float64(r.greatest>>20), "MiB/worst")
				b.ReportMetric(float64(r.entries), "entries")
				b.ReportMetric(0, "ns/op")
			}
		})
	}
}
