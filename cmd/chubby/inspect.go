package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chubby/daemon/inspect"
	"chubby/internal/pki"
	"chubby/internal/wire"
)

func init() { register(newInspectCommand) }

type inspectResult struct {
	Member *inspectedMember `json:"member"`
	Log    *inspectedLog    `json:"log"`
	State  *inspectedState  `json:"state"`
}

type inspectedMember struct {
	Name    string   `json:"name"`
	ID      string   `json:"id"`
	Role    pki.Role `json:"role"`
	CellID  string   `json:"cell_id"`
	CopyOf  string   `json:"copy_of"`
	Removed bool     `json:"removed"`
}

type inspectedLog struct {
	LastTerm       uint64 `json:"last_term"`
	LastIndex      uint64 `json:"last_index"`
	SnapshotIndex  uint64 `json:"snapshot_index"`
	CommittedIndex uint64 `json:"committed_index"`
	Recovering     bool   `json:"catching_up"`
	Quarantine     string `json:"quarantine"`
}

type inspectedState struct {
	Version     uint32     `json:"version"`
	Index       uint64     `json:"index"`
	Time        *time.Time `json:"time"`
	Nodes       uint64     `json:"nodes"`
	StoredBytes uint64     `json:"stored_bytes"`
	Sessions    uint64     `json:"sessions"`
	Locks       uint64     `json:"locks"`
	Replicas    []string   `json:"replicas"`
}

func inspectResultOf(report inspect.Report) (result inspectResult) {
	if m := report.Member; m != nil {
		result.Member = &inspectedMember{m.Name, m.ID, m.Role, m.Cell, report.CopyOf, report.Removed}
	}
	result.Log = (*inspectedLog)(report.Log)
	if s := report.State; s != nil {
		result.State = &inspectedState{s.Version, s.Index, nil, s.Nodes, s.StoredBytes, s.Sessions, s.Locks, []string{}}
		if s.LastUnixMs != 0 {
			result.State.Time = new(time.UnixMilli(s.LastUnixMs))
		}
		for _, m := range s.Members {
			if !m.Agent {
				result.State.Replicas = append(result.State.Replicas, m.Name)
			}
		}
	}
	return result
}

func newInspectCommand() *cobra.Command {
	var dir, backup string
	cmd := &cobra.Command{
		Use:     "inspect --data DIR | --backup FILE",
		GroupID: groupRun,
		Short:   "Check a stopped member's folder or a backup, and show how recent it is",
		Long: `Check a stopped member's folder or a backup, and show how recent it is. It reads all of the data into
memory, changes nothing, and needs no cell. It exits 1 if the data is damaged. FILE may be - for standard input.

To choose the survivor for 'chubby recover', run it on each, and take the one whose log ends in the highest
term; among those, the one with the highest entry.`,
		Example: "  sudo chubby inspect --data /var/lib/chubby\n  chubby inspect --backup cell.backup --json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := runInspection(dir, backup)
			if err != nil {
				return err
			}
			result := inspectResultOf(report)
			return show(cmd, result, result.fill)
		},
	}
	cmd.Flags().Func("data", "a stopped member's data folder, `DIR` (default $CHUBBY_DATA)", setNotEmpty(&dir))
	cmd.Flags().Func("backup", "a backup or a rescue `FILE`", setNotEmpty(&backup))
	return jsonFlag(cmd)
}

func runInspection(dir, backup string) (inspect.Report, error) {
	if dir == "" && backup == "" {
		dir = strings.TrimSpace(os.Getenv("CHUBBY_DATA"))
	}
	switch {
	case (dir == "") == (backup == ""):
		return inspect.Report{}, usagef("give either --data DIR or --backup FILE")
	case dir != "":
		return inspect.Folder(dir)
	case backup == "-":
		return inspect.Backup(os.Stdin)
	}
	file, err := os.Open(backup)
	if err != nil {
		return inspect.Report{}, err
	}
	defer file.Close()
	return inspect.Backup(file)
}

func (r inspectResult) fill(t *table) {
	if m := r.Member; m != nil {
		t.row("member", fmt.Sprintf("%s, %s, ID %s", m.Name, m.Role, m.ID))
		t.row("cell", m.CellID)
		if m.Removed {
			t.row("removed", "yes, and it has erased its keys")
		}
	}
	if l := r.Log; l != nil {
		t.row("log ends at", fmt.Sprintf("term %d, entry %d", l.LastTerm, l.LastIndex))
		t.row("known committed", fmt.Sprint("entry ", l.CommittedIndex))
	}
	if s := r.State; s != nil {
		if r.Log == nil {
			t.row("taken at", fmt.Sprint("entry ", s.Index))
		}
		if s.Time != nil {
			t.row("last activity", fmt.Sprintf("%s, %s ago", s.Time.Format(timeLayout+" MST"), age(*s.Time)))
		}
		t.row("contents", fmt.Sprintf("%s in %s, %s, %s", count(int(s.Nodes), "node"), byteSize(s.StoredBytes), count(int(s.Sessions), "session"), count(int(s.Locks), "lock")))
		t.row("replicas", strings.Join(s.Replicas, ", "))
		t.row("cell version", max(s.Version, wire.CellVersion1))
	}
	t.row("verdict", r.verdict())
}

func (r inspectResult) verdict() string {
	switch {
	case r.Member == nil:
		return "The backup is whole, and 'chubby restore' can use it."
	case r.Log == nil:
		return "An agent stores nothing, so there is nothing to recover from it."
	case r.State == nil:
		return "It has never received the cell's data, so there is nothing to recover from it."
	case r.Log.Quarantine != "":
		return "It is quarantined, and its data differs from the others': " + r.Log.Quarantine
	case r.Member.Removed:
		return "The data is whole, but this member was removed, and lacks all that the cell has done since. Prefer any other replica, or a later backup."
	case r.Log.Recovering || r.Member.CopyOf != "":
		return "The data is whole, but this folder is a copy or has gone back in time, so it may lack acknowledged writes."
	}
	return "The data is whole. Of several survivors, recover the one with the highest term, and then the highest entry."
}
