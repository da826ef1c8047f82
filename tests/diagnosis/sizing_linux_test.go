package diagnosis

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"chubby/client"
	"chubby/tests/cell"
)

// BenchmarkSizing gives the figures of docs/sizing.md. It fills a replica and rewrites every file four times, as fast
// as it can or at a set pace, and reports the most memory and disk that the replica took. Run it with -benchtime=1x.
func BenchmarkSizing(b *testing.B) {
	for _, load := range []struct {
		name             string
		files, fileBytes int
		mibPerSecond     float64
	}{
		{"1MiB-in-1KiB-files", 1 << 10, 1 << 10, 0},
		{"290MiB-in-64KiB-files", 290 << 4, 64 << 10, 0},
		{"290MiB-at-20MiB-a-second", 290 << 4, 64 << 10, 20},
		{"1GiB-in-64KiB-files", 1 << 14, 64 << 10, 0},
		{"1M-files-of-100B", 1_000_000, 100, 0},
	} {
		b.Run(load.name, func(b *testing.B) {
			c := cell.Start(b, cell.Options{Replicas: 1, NoRace: true})
			m, s := c.Members[0], c.Connect(client.Options{})
			ctx, done := context.WithCancel(b.Context())
			peaks := cell.Background(func() (map[string]int64, error) { return watchFootprint(ctx, m), nil })
			cell.OK(b, writeAll(ctx, s, load.files, load.fileBytes, 0))
			for range 4 {
				cell.OK(b, writeAll(ctx, s, load.files, load.fileBytes, load.mibPerSecond))
			}
			done()
			found, _ := peaks()
			for name, bytes := range found {
				b.ReportMetric(float64(bytes>>20), name+"-MiB")
			}
			m.Stop()
			began := time.Now()
			m.Start()
			c.Status()
			b.ReportMetric(time.Since(began).Seconds(), "restart-s")
		})
	}
}

func writeAll(ctx context.Context, s *client.Session, files, fileBytes int, mibPerSecond float64) error {
	var writers errgroup.Group
	writers.SetLimit(64)
	data, began := make([]byte, fileBytes), time.Now()
	for i := range files {
		if mibPerSecond > 0 {
			time.Sleep(time.Until(began.Add(time.Duration(float64(i*fileBytes) / (1 << 20) / mibPerSecond * float64(time.Second)))))
		}
		writers.Go(func() error {
			_, err := s.Write(ctx, fmt.Sprintf("/d/%07d", i), data, client.WriteOptions{})
			return err
		})
	}
	return writers.Wait()
}

// watchFootprint returns the peaks of resident memory, of the part of it that is not cached files, and of disk.
func watchFootprint(ctx context.Context, m *cell.Member) map[string]int64 {
	peaks, figure := map[string]int64{}, regexp.MustCompile(`(VmRSS|RssAnon):\s*(\d+) kB`)
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.Process().PID()))
		for _, match := range figure.FindAllStringSubmatch(string(status), -1) {
			kib, _ := strconv.ParseInt(match[2], 10, 64)
			peaks[match[1]] = max(peaks[match[1]], kib<<10)
		}
		sizes := map[string]int64{}
		_ = filepath.Walk(m.Dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil { // a snapshot may have just gone
				sizes["disk"] += info.Size()
				if info.Name() == "raft.db" {
					sizes["raft.db"] = info.Size()
				}
			}
			return nil
		})
		for name, size := range sizes {
			peaks[name] = max(peaks[name], size)
		}
	}
	return peaks
}
