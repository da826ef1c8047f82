// Package mutants puts known bugs into the project on purpose, and wants the tests to find each.
package mutants

import (
	"flag"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"chubby/tests/faults/check"
	"chubby/tests/faults/overlay"
)

var hunt = flag.Bool("hunt", false, "build and test each mutant, and not only see that its patches apply")

type mutant struct {
	name    string
	patches []overlay.Patch
	test    []string // arguments of go test
	finding string   // what the failure must say
}

// simulate stops at the first failure that says finding.
func simulate(name string, finding error, patches ...overlay.Patch) mutant {
	return mutant{name, patches, []string{"./tests/faults/sim", "-schedules=5000", "-until=" + finding.Error(), "-evidence="}, finding.Error()}
}

var mutants = []mutant{
	simulate("keepalive-without-quorum-round", check.ErrOverlap, overlay.Patch{
		File: "daemon/master/leases.go",
		Old:  "l.timers.whenRenewable(st, func() {",
		New:  "func(answer func()) { answer() }(func() {",
	}),
	simulate("write-without-invalidation", check.ErrFiles, overlay.Patch{
		File: "daemon/master/gate.go",
		Old:  "g.cacheLeases.invalidate(change.steps, uncached)",
	}),
	simulate("no-deduplication", check.ErrOnce, overlay.Patch{
		File: "internal/state/command.go",
		Old:  "case result == unseen:",
		New:  "case result == unseen || c.GetEdit() != nil:",
	}),
	simulate("expiry-from-an-old-term", check.ErrExpiry, overlay.Patch{
		File: "internal/state/machine.go",
		Old:  "b.Term != term {",
		New:  "b.Term != term && b.Commands[0].GetEndSession() == nil {",
	}),
	simulate("new-master-ignores-cache-leases", check.ErrFiles, overlay.Patch{
		File: "daemon/master/cacheleases.go",
		Old:  "c.inheritedGone.holdUp(uncached)",
	}),
	simulate("lease-outlasts-its-parent", check.ErrFiles, overlay.Patch{
		File: "daemon/relay/caches.go",
		Old:  "backdating := age + age/15",
		New:  "backdating := 0 * age",
	}),
	simulate("recall-acknowledged-too-early", check.ErrFiles, overlay.Patch{
		File: "daemon/relay/caches.go",
		Old:  "k.relay.after(time.Until(client.LeaseEnd()),",
		New:  "k.relay.after(0,",
	}),
	{"relayed-keepalives-without-quorum-round", []overlay.Patch{{
		File: "daemon/master/relays.go",
		Old:  "r.rounds.confirm(shared.control, func() { r.sendRenewals(shared, heard, asked.Stamps) })",
		New:  "r.sendRenewals(shared, heard, asked.Stamps)",
	}}, []string{"./daemon/master", "-run=^TestDeposedMasterRenewsNothingThroughARelay$"}, "the hold still reads valid"},
	{"tree-read-without-quorum-round", []overlay.Patch{{
		File: "daemon/master/trees.go",
		Old:  "func() { ts.rounds.confirm(st, work) }",
		New:  "work",
	}}, []string{"./daemon/master", "-run=^TestDeposedMasterServesNoStaleTree$"}, "it read the old tree"},
	{"follower-misses-a-delete", []overlay.Patch{{
		File: "internal/subtree/copy.go",
		Old:  "c.removeBelow(r.path)",
	}}, []string{"./daemon/master", "-run=^TestFollowerLosesAllThatARecursiveDeleteTakes$"}, "it still has the file"},
	{"torn-tree", []overlay.Patch{{
		File: "internal/subtree/copy.go",
		Old:  "page.Partial; !page.Last {",
		New:  "page.Partial; !page.Last {\nif !page.Whole {\nshown := *c.next\nshown.nodes, c.Tree = *c.next.nodes.Copy(), &shown\n}",
	}}, []string{"./daemon/master", "-run=^TestFollowerShowsNoPartOfATransactionThatTakesManyPages$"}, "it shows a part"},
	simulate("check-tree-always-passes", check.ErrClient, overlay.Patch{
		File: "internal/state/revision.go",
		Old:  "case got == want:",
		New:  "case got >= want:",
	}),
	simulate("sequential-name-ignores-the-counter", check.ErrClient, overlay.Patch{
		File: "internal/state/sequence.go",
		Old:  "numberAbove(dir.node.lastNumber(*step.Sequence), e.counter+1)",
		New:  "dir.node.lastNumber(*step.Sequence) + 1",
	}),
	simulate("heartbeat-fast-path", check.ErrRaft, overlay.Patch{
		File: "daemon/consensus/node.go",
		Old:  "type Node struct {",
		New:  "type Node struct {\nfastPath func(raft.RPC)",
	}, overlay.Patch{
		File: "daemon/consensus/transport.go",
		Old:  "func (transport) SetHeartbeatHandler(func(raft.RPC)) {}",
		New:  "func (t transport) SetHeartbeatHandler(handle func(raft.RPC)) { t.node.fastPath = handle }",
	}, overlay.Patch{
		File: "daemon/consensus/inbound.go",
		Old:  "return n.answerHeartbeat(r)",
		New:  "reply := make(chan raft.RPCResponse, 1)\nn.fastPath(raft.RPC{Command: r, RespChan: reply})\nreturn n.awaitReply(reply)",
	}),
	simulate("no-vote-for-a-stranger", check.ErrMajority, overlay.Patch{
		File: "daemon/consensus/suffrage.go",
		Old:  "return []byte(voters[0])",
		New:  "return candidate",
	}),
	simulate("demotion-reaches-its-subject-first", check.ErrMajority, overlay.Patch{
		File: "daemon/consensus/transport.go",
		Old:  "t.node.awaitSendable(p.id, request.Term, request.Entries)",
	}),
	simulate("new-master-restarts-every-lease", check.ErrDeadHolder, overlay.Patch{
		File: "daemon/master/leases.go",
		Old:  "remaining, s.timed = left, true",
		New:  "_, s.timed = left, true",
	}),
	simulate("rollback-goes-unnoticed", check.ErrFiles, overlay.Patch{
		File: "daemon/consensus/greeting.go",
		Old:  "n.checkOwnFolder(p.id, g)",
		New:  "error(nil)",
	}),
	simulate("copy-passes-for-a-restart", check.ErrRaft, overlay.Patch{
		File: "daemon/consensus/greeting.go",
		Old:  "if !p.givesWayTo(g) {",
		New:  "if false {",
	}),
	simulate("no-limit-on-new-nodes", check.ErrCost, overlay.Patch{
		File: "internal/state/edit.go",
		Old:  "names > wire.MaxEditNames &&",
		New:  "false &&",
	}, overlay.Patch{
		File: "internal/state/edit.go",
		Old:  "case depth > wire.MaxPathDepth:",
		New:  "case false:",
	}, overlay.Patch{
		File: "internal/state/edit.go",
		Old:  "case e.made > wire.MaxEditNodes:",
		New:  "case e.made > 16*wire.MaxEditNodes: // enough to be noticed, and not to exhaust this machine",
	}),
	{"skipped-sync", []overlay.Patch{{
		File: "raftstore/journal.go",
		Old:  "j.file.Sync()",
		New:  "error(nil)",
	}}, []string{"./raftstore", "-run=^TestPowerLossKeepsEveryAcknowledgedChange$"}, "--- FAIL: TestPowerLossKeepsEveryAcknowledgedChange"},
}

func TestMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			if patched := overlay.Flag(t, m.patches...); *hunt {
				m.hunt(t, patched)
			}
		})
	}
}

func (m mutant) hunt(t *testing.T, patched string) {
	output, err := exec.Command("go", append([]string{"test", "-C", overlay.Root, patched, "-vet=off", "-count=1", "-cpu=1", "-timeout=30m"}, m.test...)...).CombinedOutput()
	if err == nil || !strings.Contains(string(output), m.finding) {
		t.Fatalf("the mutant survived: no test failed with %q\n%s", m.finding, output)
	}
	fmt.Printf("caught %s: %s%s\n", m.name, m.finding, regexp.MustCompile(`: \d+ schedules`).Find(output))
}
