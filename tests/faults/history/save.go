package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

func (op *Op) String() string {
	return fmt.Sprintf("%.6f..%.6f %s/%d: %s -> %v %d %s %v",
		op.Begin.Seconds(), op.End.Seconds(), op.Client, op.Session, op.line(), op.Code, op.Result, op.Text, op.Items)
}

// Report describes a failure. Unless parent is empty, it leaves the evidence in a folder there.
func (h *History) Report(parent string, failure error) string {
	if parent == "" {
		return failure.Error()
	}
	dir, err := h.save(parent, failure)
	if err != nil {
		return fmt.Sprintf("%v\nthe evidence could not be saved: %v", failure, err)
	}
	return fmt.Sprintf("%v\nthe seed, history and timeline are in %s", failure, dir)
}

func (h *History) save(parent string, failure error) (string, error) {
	dir, err := filepath.Abs(filepath.Join(parent, h.Name))
	if err != nil {
		return "", err
	}
	data, err := json.Marshal(h)
	return dir, errors.Join(err, os.MkdirAll(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "failure.txt"), fmt.Appendf(nil, "seed %d\n%v\n", h.Seed, failure), 0o644),
		os.WriteFile(filepath.Join(dir, "history.json"), data, 0o644),
		os.WriteFile(filepath.Join(dir, "timeline.txt"), h.timeline(), 0o644))
}

func (h *History) timeline() []byte {
	type line struct {
		at   time.Duration
		text string
	}
	var lines []line
	for _, f := range h.Faults {
		lines = append(lines,
			line{f.Begin, fmt.Sprintf("%.6f FAULT %s %s, severing %v", f.Begin.Seconds(), f.Kind, f.Target, f.Severs)},
			line{f.End, fmt.Sprintf("%.6f HEALED %s %s", f.End.Seconds(), f.Kind, f.Target)})
	}
	for _, op := range h.Ops {
		lines = append(lines, line{op.Begin, op.String()})
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.at, b.at) })
	var text bytes.Buffer
	for _, l := range lines {
		fmt.Fprintln(&text, l.text)
	}
	return text.Bytes()
}
