package diagnosis

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

// scrape returns each series, by its name with its labels, or nil if nothing answers.
func scrape(t *testing.T, address string) map[string]float64 {
	t.Helper()
	response, err := (&http.Client{Transport: &http.Transport{}}).Get("http://" + address + "/metrics")
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	cell.OK(t, err)
	series := map[string]float64{}
	for _, match := range regexp.MustCompile(`(?m)^(\w.*) (\S+)$`).FindAllStringSubmatch(string(text), -1) {
		series[match[1]], err = strconv.ParseFloat(match[2], 64)
		cell.OK(t, err)
	}
	return series
}

// startWithMetrics returns a cell of one replica and one agent, and their metrics' addresses.
func startWithMetrics(t *testing.T) (c *cell.Cell, replica, agent string) {
	c, replica, agent = cell.Start(t, cell.Options{Replicas: 1, Agents: 1}), cell.FreeAddress(), cell.FreeAddress()
	c.Member("r1").Restart("--metrics", replica)
	c.Member("a1").Restart("--metrics", agent)
	c.WaitReady()
	return c, replica, agent
}

func TestMetricsCountWhatHappens(t *testing.T) {
	t.Parallel()
	c, replica, agent := startWithMetrics(t)
	ctx, s, other := cell.Context(t), c.Member("a1").Connect(client.Options{}), c.Connect(client.Options{})
	cell.Expect(t, scrape(t, replica)["chubby_last_backup_timestamp_seconds"] == 0, "there is a backup before any was taken")
	for range 5 {
		cell.Write(t, s, "/f", "x")
	}
	cell.Reads(t, s, "/f", "x")
	hold := cell.Lock(t, s, "/l", client.LockOptions{})
	cell.Expect(t, c.Run("lock", "-n", "/l", "true").Code == 1 && c.Run("cat", "/missing").Code == 1, "a call has not failed")
	waiter := cell.Background(func() (*client.Hold, error) { return other.Lock(ctx, "/l", client.LockOptions{}) })
	cell.Eventually(t, "the waiter", func() bool { return scrape(t, replica)[`chubby_requests_total{kind="acquire",result="ok"}`] == 2 })
	time.Sleep(150 * time.Millisecond) // which is the wait to measure
	cell.OK(t, hold.Release(ctx))
	_, err := waiter()
	cell.OK(t, err)

	cell.Expect(t, c.Run("backup", filepath.Join(c.TempDir(), "no", "folder")).Code != 0, "a backup into no folder has worked")
	cell.OK(t, other.Backup(ctx, io.Discard))
	cell.Expect(t, c.Status().LastBackupUnixMs == 0, "a backup that was not saved counts")
	began := time.Now()
	c.MustRun("backup", filepath.Join(c.TempDir(), "backup"))

	got := scrape(t, replica)
	for name, want := range map[string]float64{
		`chubby_requests_total{kind="edit",result="ok"}`: 5, `chubby_requests_total{kind="acquire",result="lock_busy"}`: 1,
		`chubby_requests_total{kind="read",result="not_found"}`: 1, `chubby_elections_total{reason="start"}`: 1,
		`chubby_lock_wait_seconds_count`: 2, `chubby_lock_wait_seconds_bucket{le="0.1"}`: 1,
	} {
		if got[name] != want {
			t.Errorf("%s is %v, want %v", name, got[name], want)
		}
	}
	for name, least := range map[string]float64{
		"chubby_sync_seconds_count": 8, "chubby_commit_seconds_count": 8, "chubby_history_bytes": 1, "chubby_last_backup_timestamp_seconds": float64(began.Unix()),
	} {
		if got[name] < least {
			t.Errorf("%s is %v, want at least %v", name, got[name], least)
		}
	}
	got = scrape(t, agent)
	cell.Expect(t, got["chubby_relay_clients"] == 1 && got["chubby_relay_fetches_total"] >= 1 && got["chubby_relay_uplinks_total"] >= 1, "the agent has %v", got)
	c.Member("r1").Restart()
	cell.Expect(t, strings.Contains(c.MustRun("status", "--wait"), "The last backup was saved"), "a restart has forgotten the backup")
}

func TestAlertsDashboardAndManualNameTheDaemonsMetrics(t *testing.T) {
	t.Parallel()
	_, replica, _ := startWithMetrics(t)
	served := map[string]bool{}
	for series := range scrape(t, replica) {
		name, _, _ := strings.Cut(series, "{")
		served[name], served[strings.TrimSuffix(name, "_bucket")] = true, true
	}
	texts := map[string]string{}
	for _, file := range []string{"monitoring/alerts.yml", "monitoring/dashboard.json", "docs/monitoring.md"} {
		text, err := os.ReadFile("../../" + file)
		cell.OK(t, err)
		texts[file] = string(text)
		names := regexp.MustCompile(`\b(chubby|process)_\w+`).FindAllString(string(text), -1)
		cell.Expect(t, len(names) > 10, "%s names only %q", file, names)
		for _, name := range names {
			if !served[name] {
				t.Errorf("%s names %s, which the master does not serve", file, name)
			}
		}
	}
	tests, err := os.ReadFile("../../monitoring/alerts_test.yml")
	cell.OK(t, err)
	for _, alert := range regexp.MustCompile(`Chubby[A-Z]\w+`).FindAllString(texts["monitoring/alerts.yml"], -1) {
		if !strings.Contains(string(tests), alert) || !strings.Contains(texts["docs/monitoring.md"], alert) {
			t.Errorf("the alert %s lacks a test, or a row in the manual", alert)
		}
	}
}

func TestTopNamesTheBusiestCaller(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	credentials := c.Issue("busy", false)
	busy := c.Connect(client.Options{Credentials: credentials})
	ctx, stop := context.WithCancel(t.Context())
	writing := cell.Background(func() (_ client.Stat, err error) {
		for err == nil {
			_, err = busy.Write(ctx, "/hot", make([]byte, 1000), client.WriteOptions{})
		}
		return
	})
	defer func() {
		stop()
		_, _ = writing() // it ends with the error of being cancelled
	}()
	type caller struct {
		Principal, Path string
		PID, Writes     int
		BytesIn         int `json:"bytes_in"`
	}
	var top struct {
		Total   caller
		Callers []caller
	}
	cell.Eventually(t, "writes in the count", func() bool {
		cell.OK(t, json.Unmarshal([]byte(c.MustRun("top", "--json")), &top))
		return top.Total.Writes > 1
	})
	first := top.Callers[0]
	cell.Expect(t, first.Principal == "busy" && first.Path == "/hot" && first.PID == os.Getpid() && first.Writes == top.Total.Writes &&
		first.BytesIn > 1000*(first.Writes-1), "got %+v", top)
	cell.Expect(t, hasLine(c.MustRun("top"), "(all)"), "the table has no total")
	refused(t, c.With("CHUBBY_CREDENTIALS="+credentials), 77, "administrator", "top")
}
