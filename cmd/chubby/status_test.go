package main

import (
	"strings"
	"testing"
	"text/tabwriter"

	"chubby/internal/shape"
	"chubby/internal/wire"
)

func TestStatusSaysOnlyWhatApplies(t *testing.T) {
	up := &wire.MemberStatus{Name: "a", Role: "voter", Alive: true, Version: wire.NewestCellVersion}
	old := &wire.MemberStatus{Name: "b", Role: "voter", Alive: true, Version: wire.CellVersion1}
	down := &wire.MemberStatus{Name: "c", Role: "voter"}
	restored := &wire.MemberStatus{Name: "d", Role: "voter", Alive: true, CatchingUp: true}
	agent := &wire.MemberStatus{Name: "e", Role: "agent"}
	with := func(other *wire.MemberStatus) []*wire.MemberStatus { return []*wire.MemberStatus{up, other, agent} }
	for name, c := range map[string]struct {
		status     *wire.Status
		says, omit string
	}{
		"a voter is down":      {&wire.Status{Members: with(down)}, "to them: c.", "volume"},
		"a restored volume":    {&wire.Status{Members: with(restored)}, "quorum: d. If the newer volume", "Start the voters"},
		"an election":          {&wire.Status{Members: with(old)}, "reach each other", "recover"},
		"an agent alone":       {&wire.Status{}, "version cannot be told", "version is"},
		"a log not yet read":   {&wire.Status{Version: wire.CellVersion1}, "version cannot be told", "version is"},
		"the newest version":   {&wire.Status{Version: wire.NewestCellVersion}, "version is", "cannot be told"},
		"an old master":        {&wire.Status{Quorum: true}, "version is 1.", "for sessions and locks"},
		"a new master":         {&wire.Status{Quorum: true, Version: wire.NewestCellVersion, SessionBytes: 9}, "9 B for sessions and locks", "Removing"},
		"the last old replica": {&wire.Status{Quorum: true, Members: with(old)}, "running: b.\nRemoving them raises it too", "cannot be told"},
	} {
		var out strings.Builder
		rows := &table{columns: tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)}
		fillStatus(rows, c.status)
		err, text := rows.columns.Flush(), out.String()
		if err != nil || !strings.Contains(text, c.says) || strings.Contains(text, c.omit) {
			t.Errorf("%s: want %q without %q, and got %v and\n%s", name, c.says, c.omit, err, text)
		}
		if inJSON := shape.StatusOf(c.status).Version != nil; inJSON != strings.Contains(text, "version is") {
			t.Errorf("%s: the JSON and the text disagree on whether the version is known", name)
		}
	}
}
