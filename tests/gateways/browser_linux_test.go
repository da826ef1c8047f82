//go:build programs

package gateways

import (
	"fmt"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"chubby/client"
	"chubby/tests/cell"
)

func TestBrowserShowsAnEmptyCellAndThenMarkupAsText(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	b := openBrowser(t, startUI(t, c.Tool).address)
	b.shows("#view", "Healthy", "It stops serving if a voter fails")
	b.until(`!location.href.includes("key")`)
	for route, text := range map[string]string{
		"locks": "No lock has been taken", "lock?path=/l": "Nobody holds", "tree": "Nothing is here", "tree?path=/gone": "Nothing is at this path",
		"sessions": "No other session", "session?id=99999": "has ended", "history?action=locked": "No record matches", "tree?path=bad": "slash",
	} {
		b.visit("#/" + route)
		b.shows("#view", text)
	}

	const markup = `<img src=x onerror=alert(1)>"'&amp;<b>#?%2F`
	s, path := c.Connect(client.Options{}), "/"+markup+"/"+markup
	cell.Write(t, s, path, "<script>alert(2)</script>")
	cell.Write(t, s, "/bytes\u202egnp.exe", "\x00\xff"+strings.Repeat("long", 100))
	cell.Write(t, s, "/trail ", "a b \nc\u00a0d\U000e0041 ❤️\r\n")
	other := c.Connect(client.Options{})
	cell.OK(t, cell.Lock(t, other, path, client.LockOptions{}).Release(cell.Context(t)))
	cell.OK(t, cell.Lock(t, s, path, client.LockOptions{}).Release(cell.Context(t)))
	cell.Lock(t, s, path, client.LockOptions{Note: []byte(markup)})
	got(s.RequestLock(t.Context(), path, client.LockOptions{Note: []byte("<i>next</i>")}))(t)
	query := url.QueryEscape(path)
	for route, texts := range map[string][]string{
		"cell":                             {"Healthy"},
		"locks":                            {path, "1 waiting"},
		"locks?q=" + query + "x":           {"Nothing matches “" + path},
		"lock?path=" + query:               {path, "<i>next</i>", "Earlier holders", fmt.Sprint("session ", s.ID()), fmt.Sprint("session ", other.ID())},
		"tree":                             {markup, `bytes\u202egnp.exe`, `trail\u0020`},
		"tree?path=/trail%20":              {`trail\u0020`, `a b\u0020`, `c\u00a0d\u{e0041} ❤️\r`},
		"tree?path=" + query:               {markup, "<script>alert(2)</script>", "admin", "everyone"},
		"tree?path=/bytes%E2%80%AEgnp.exe": {"00 ff 6c 6f"},
		"sessions":                         {"admin"},
		fmt.Sprint("session?id=", s.ID()):  {path, "released"},
		"history?path=" + query:            {path, "locked"},
	} {
		b.visit("#/" + route)
		b.shows("main", texts...)
		b.until(`!document.querySelector("main img, main b, main script")`)
		b.resize(360, 740)
		b.until("document.documentElement.scrollWidth <= 360")
		b.resize(1280, 800)
	}
	b.visit("#/tree")
	for _, link := range []string{"a.directory", "a.file"} { // the links lead where they say
		b.shows(link, markup)
		b.eval(fmt.Sprintf("document.querySelector(%q).click()", link))
	}
	b.shows("pre", "<script>")
}

func TestBrowserIsUsedByKeyboardAndBookmark(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	s, txn := c.Connect(client.Options{}), new(client.Txn)
	for i := range 150 {
		txn.Write(fmt.Sprintf("/app/file-%03d", i), fmt.Append(nil, "value ", i), nil)
	}
	got(s.Commit(cell.Context(t), txn))(t)
	g := startUI(t, c.Tool)
	b := openBrowser(t, g.base+"/")
	b.shows("#alarm", "needs its secret")
	for _, key := range []string{"wrong", "%E2%80%A6"} {
		b.eval("localStorage.clear()")
		b.shows("#alarm", "needs its secret")
		b.visit("#key=" + key)
		b.shows("#alarm", "secret is wrong")
	}
	b.call("Page.navigate", object{"url": g.address})
	b.shows("#health", "Healthy")

	b.press("3")
	b.shows("tbody", "app")
	b.press("j", "Enter")
	b.shows("#view", "1–100 of 150")
	b.press("n")
	b.shows("#view", "101–150 of 150")
	b.press("/", "-", "0", "4", "2")
	b.shows("#view", "1–1 of 1")
	b.eval("window.old = true; location.reload()")
	b.until(`!window.old && document.querySelector("input")?.value == "-042"`)
	b.shows("#view", "1–1 of 1")
	b.press("j")
	cell.Write(t, s, "/app/file-042", "changed!!!!")
	b.shows("tbody", "11 B")
	b.press("Enter") // the focus has outlasted the update
	b.shows("pre", "changed!")
	b.press("u")
	b.shows("#view", "1–100 of 150")

	const ground = "getComputedStyle(document.body).backgroundColor"
	b.prefer("light")
	light := b.eval(ground)
	b.prefer("dark")
	b.until(fmt.Sprintf("%s != %q", ground, light))
	b.eval(`document.getElementById("theme").click()`)
	b.until(fmt.Sprintf("%s == %q", ground, light))
}

func TestBrowserFollowsAFailOverAndAnOutage(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{})
	s, g := c.Connect(client.Options{Lease: time.Minute}), startUI(t, c.Tool)
	cell.Write(t, s, "/app/config", "workers = 4")
	first := cell.Lock(t, s, "/db/primary", client.LockOptions{Note: []byte("first")})
	b := openBrowser(t, g.address)
	b.shows("#view", "Healthy", "any one voter fails")
	views := map[string]string{
		"locks": "second", "lock?path=/db/primary": "released", "tree?path=/app/config": "workers = 4",
		"sessions": "admin", fmt.Sprint("session?id=", s.ID()): "/db/primary", "history": "released",
	}
	visitAll := func(state string) {
		for route, text := range views {
			b.visit("#/" + route)
			b.shows("#view", text)
			b.shoot(state + "-" + strings.Split(route, "?")[0])
		}
	}

	old := c.Master()
	old.Kill()
	cell.Eventually(t, "the new master", func() bool { return b.eval(`document.querySelector(".tile strong").innerText`) == c.Master().Name })
	b.shows("#view", "Degraded", old.Name+" is down")
	b.shoot("degraded-cell")
	b.visit("#/locks")
	b.shows("#view", "first")
	cell.OK(t, first.Release(cell.Context(t)))
	cell.Lock(t, s, "/db/primary", client.LockOptions{Note: []byte("second")})
	b.shows("#view", "second")
	visitAll("degraded")

	b.visit("#/locks")
	b.shows("#view", "second")
	other := c.Followers()[0]
	other.Kill()
	b.shows("#alarm", "No quorum", "What you see is from")
	b.shows("#view.stale", "second")
	b.shoot("outage-locks")
	for route := range views {
		b.visit("#/" + route)
		b.shows("#alarm", "No quorum")
	}
	b.visit("#/cell")
	b.shows("#view", "No quorum", "None")
	b.shoot("outage-cell")
	last := c.Running()[0]
	last.Kill()
	b.shows("#alarm", "Unreachable")

	for _, m := range []*cell.Member{old, other, last} {
		m.Start()
	}
	b.shows("#health", "Healthy")
	visitAll("healthy")
	b.until(`document.getElementById("alarm").innerText == "" && !document.querySelector(".stale")`)
	g.Signal(syscall.SIGTERM)
	b.shows("#alarm", "chubby ui does not answer")
}

func TestBrowserDatesAViewUntilItHasBeenReadAgain(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	s := c.Connect(client.Options{Lease: time.Minute})
	first := cell.Lock(t, s, "/db/primary", client.LockOptions{Note: []byte("first")})
	b := openBrowser(t, startUI(t, c.Tool).address)
	b.shows("#health", "Healthy")
	b.visit("#/locks")
	b.shows("#view", "first")
	// The view's requests wait at a gate, as they do while the session connects again. The page's pauses are noted.
	b.eval(`{
		const [send, sleep] = [fetch, setTimeout];
		window.pauses = [];
		window.shut = () => { window.waiting = false; window.gate = new Promise((resolve) => window.letPass = resolve) };
		window.fetch = async (url, options) => { if (url.includes("locks")) { waiting = true; await gate } return send(url, options) };
		window.setTimeout = (f, ms) => { pauses.push(ms); return sleep(f, ms) };
		shut();
	}`)
	b.until("waiting")
	c.Members[0].Kill()
	b.shows("#alarm", "Unreachable")
	c.Members[0].Start()
	cell.OK(t, first.Release(cell.Context(t)))
	cell.Lock(t, s, "/db/primary", client.LockOptions{Note: []byte("second")})
	b.shows("#health", "Healthy")
	cell.Expect(t, b.eval(`!!document.querySelector("#view.stale")`) == true, "the old holder is shown as the present one")
	b.shows("#alarm", "What you see is from")
	b.eval("letPass()")
	b.shows("#view:not(.stale)", "second")
	cell.Expect(t, b.eval("Math.max(...pauses) < 5000") == true, "the outage was taken for a slow view: %v", b.eval("pauses"))

	b.eval("shut()") // the cell stays healthy, and only the view gets no answer
	b.until("waiting")
	b.eval("{ const now = Date.now; Date.now = () => now() + 4000 }")
	b.shows("#alarm", "Not updating", "What you see is from")
}

// BenchmarkLargeCell times each view from the change of address until the browser shows it.
func BenchmarkLargeCell(bench *testing.B) {
	const files, sessions = 100_000, 10_000
	c := cell.Start(bench, cell.Options{Replicas: 1})
	s := c.Connect(client.Options{})
	for batch := range files / 1000 {
		txn := new(client.Txn)
		for i := range 1000 {
			txn.Write(fmt.Sprintf("/flat/file-%06d", batch*1000+i), make([]byte, 100), nil)
		}
		_, err := s.Commit(cell.Context(bench), txn)
		cell.OK(bench, err)
	}
	var crowd errgroup.Group
	crowd.SetLimit(64)
	for i := range sessions {
		crowd.Go(func() error {
			s, err := client.Connect(bench.Context(), client.Options{Cell: c.Members[0].Socket, Getenv: cell.NoEnv, Lease: time.Minute, NoWitness: true})
			if err == nil {
				_, err = s.Lock(bench.Context(), fmt.Sprintf("/shards/%05d", i), client.LockOptions{})
			}
			return err
		})
	}
	cell.OK(bench, crowd.Wait())
	ui := c.Spawn("ui", "--json")
	b := openBrowser(bench, addressOf(bench, ui))
	b.shows("#view", "Healthy")
	for _, view := range [][3]string{
		{"directory", "tree?path=/flat", "of 100,000"},
		{"last-page", "tree?path=/flat&offset=99900", "file-099999"},
		{"first-search", "tree?q=04242", "file-042420"},
		{"next-search", "tree?q=077777", "file-077777"},
		{"sessions", "sessions", "of 10,00"},
		{"locks", "locks", "of 10,000"},
		{"history-search", "history?q=shards/0999", "/shards/09999"},
	} {
		began := time.Now()
		b.visit("#/" + view[1])
		b.shows("#view", view[2])
		bench.ReportMetric(float64(time.Since(began).Milliseconds()), view[0]+"-ms")
		b.shoot("large-" + view[0])
	}
}
