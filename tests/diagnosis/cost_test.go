package diagnosis

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"chubby/client"
	"chubby/tests/cell"
)

// buildCommand builds the command, perhaps with a machine that records no write. The product has no such switch.
func buildCommand(b *testing.B, recordsWrites bool) string {
	source, err := filepath.Abs("../../internal/state/history.go")
	cell.OK(b, err)
	text, err := os.ReadFile(source)
	cell.OK(b, err)
	if !recordsWrites {
		const opening = "stats []*wire.Stat, marks []int) {" // of recordEdit
		text = []byte(strings.Replace(string(text), opening, opening+" return;", 1))
	}
	dir := b.TempDir()
	changed, overlay, binary := filepath.Join(dir, "history.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "chubby")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{source: changed}})
	cell.OK(b, err)
	cell.OK(b, os.WriteFile(changed, text, 0o600))
	cell.OK(b, os.WriteFile(overlay, replacements, 0o600))
	output, err := exec.Command("go", "build", "-buildvcs=false", "-overlay", overlay, "-o", binary, "chubby/cmd/chubby").CombinedOutput()
	cell.Expect(b, err == nil, "%v: %s", err, output)
	return binary
}

// BenchmarkHistoryCost has two cells of three take short turns, so that the machine's moods reach both alike. It
// reports the quartiles of the time with the history over that without. Run it with -benchtime=1x.
func BenchmarkHistoryCost(b *testing.B) {
	var with, without []*client.Session
	for recordsWrites, sessions := range map[bool]*[]*client.Session{true: &with, false: &without} {
		b.Setenv("CHUBBY_BINARY", buildCommand(b, recordsWrites))
		c := cell.Start(b, cell.Options{})
		for range 64 {
			*sessions = append(*sessions, c.Connect(client.Options{Cell: c.Master().Address}))
		}
		timeWrites(b, *sessions, 1000) // which fills their room in the history
		cell.Expect(b, strings.Contains(c.MustRun("history", "/bench"), "written") == recordsWrites, "the build is not as it was meant")
	}
	for _, load := range []struct{ clients, writes int }{{64, 50}, {1, 200}} {
		b.Run(fmt.Sprint(load.clients, "-clients"), func(b *testing.B) {
			var ratios []float64
			for b.Loop() {
				for range 60 {
					turn := func(sessions []*client.Session) float64 { return timeWrites(b, sessions[:load.clients], load.writes) }
					first, second, third, fourth := turn(with), turn(without), turn(without), turn(with)
					ratios = append(ratios, (first+fourth)/(second+third))
				}
			}
			slices.Sort(ratios)
			for i, unit := range []string{"lower", "median", "upper"} {
				b.ReportMetric(ratios[len(ratios)*(i+1)/4], unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func timeWrites(b *testing.B, sessions []*client.Session, each int) (seconds float64) {
	var writers errgroup.Group
	data, began := make([]byte, 100), time.Now()
	for i, s := range sessions {
		writers.Go(func() (err error) {
			for n, path := 0, fmt.Sprint("/bench/", i); n < each && err == nil; n++ {
				_, err = s.Write(b.Context(), path, data, client.WriteOptions{})
			}
			return err
		})
	}
	cell.OK(b, writers.Wait())
	return time.Since(began).Seconds()
}
