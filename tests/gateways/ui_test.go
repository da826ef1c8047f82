package gateways

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

func startUI(t *testing.T, tool *cell.Tool, flags ...string) *gateway {
	return adopt(t, tool.Spawn(append([]string{"ui", "--json", "--timeout", cell.Patience.String()}, flags...)...))
}

func TestPageGivesNothingWithoutItsSecretAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	g := startUI(t, c.Tool)
	g.get("/api/cell", "Origin", g.base, "Sec-Fetch-Site", "same-origin").is(200, `"master":"r1"`)
	g.get("/api/cell", "Authorization", "").is(401)
	g.get("/api/cell", "Origin", "http://127.0.0.1:1").is(403)
	g.get("/api/cell", "Sec-Fetch-Site", "same-site").is(403)
	g.get("/", "Host", "site.example").is(421)
	g.get("//api/cell", "Authorization", "").is(404)
	g.get("/../ui.go").is(404)
	g.do("PUT", "/api/tree?path=/a", "x").is(405)
	policy := g.get("/", "Authorization", "").is(200, "<title>").Header.Get("Content-Security-Policy")
	cell.Expect(t, strings.Contains(policy, "default-src 'none'") && !strings.Contains(policy, "unsafe"), "the policy is %q", policy)
	cell.Expect(t, startUI(t, c.Tool).token != g.token, "two runs have one secret")
	result := c.Run("ui", "--listen", ":0")
	cell.Expect(t, result.Code == 64 && strings.Contains(result.Stderr, "loopback"), "off loopback: %+v", result)
}

func TestPageIsSentScreenfulsOfWhatItsPrincipalMaySee(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	s, txn := c.Connect(client.Options{}), new(client.Txn)
	for i := range 250 {
		txn.Write(fmt.Sprintf("/many/File-%03d", i), nil, nil)
	}
	txn.Write("/closed/file-249", []byte("hidden"), nil)
	txn.Write("/long", []byte("x"+strings.Repeat("é", 100_000)), nil)
	txn.SetACL("/closed", client.ACL{Read: []string{"admin"}})
	got(s.Commit(cell.Context(t), txn))(t)
	g := startUI(t, c.Tool, "--credentials", c.Issue("viewer", false))

	g.get("/api/tree?path=/many&offset=100").is(200, `"items":[{"name":"File-100"`, `"found":250`, `"modified_by":"admin"`)
	g.get("/api/tree?path=/many&offset=900").is(200, `"offset":200`)
	g.get("/api/tree?q=249+FILE").is(200, `"name":"many/File-249"`, `"found":1,`)
	g.get("/api/tree?path=/long").is(200, `"text":"xé`, `"cut":true`)
	g.get("/api/tree?path=/closed/file-249").is(403)

	// A search of the history goes on where its last screenful ended.
	seen := map[string]int{}
	for before, more := "", true; more; {
		page := decode[struct {
			Records []event
			Earlier uint64
		}](g.get("/api/history?q=file-" + before))
		for _, r := range page.Records {
			seen[r.Path]++
			cell.Expect(t, seen[r.Path] == 1, "%s is shown twice", r.Path)
		}
		before, more = fmt.Sprint("&before=", page.Earlier), page.Earlier != 0
	}
	cell.Expect(t, len(seen) == 250, "the history has %d of 250 files", len(seen))
}

func TestPageOfALockDoesNotCallItFreeInItsLockDelay(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	s, failed, g := c.Connect(client.Options{}), c.Connect(client.Options{}), startUI(t, c.Tool)
	cell.Lock(t, failed, "/db/primary", client.LockOptions{LockDelay: time.Minute})
	cell.OK(t, s.ExpireSession(cell.Context(t), failed.ID()))
	cell.Eventually(t, "the hold to end", func() bool { return len(got(s.Holders(cell.Context(t), "/db/primary"))(t)) == 0 })
	g.get("/api/locks").is(200, `"delayed":true`)
	g.get("/api/lock?path=/db/primary").is(200, `"delayed":true`)
	g.get("/api/lock?path=/db").is(200, `"delayed":false`)
}
