package gateways

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestFilesAndTheirConditions(t *testing.T) {
	_, s, g := start(t)
	const file = "/v1/files/app/config"
	g.get(file).is(404, `"code":"not_found"`)
	g.do("PUT", file, "x", "If-Match", "*").is(404)
	first := g.do("PUT", file, "<html>\x00\xff", "If-None-Match", "*").is(200).Header.Get("ETag")
	g.do("PUT", file, "x", "If-None-Match", "*").is(412, "conflict")
	read := g.get(file).is(200)
	cell.Expect(t, read.body == "<html>\x00\xff" && read.Header.Get("ETag") == first, "read %q with %v", read.body, read.Header)
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff", "Content-Disposition": "attachment", "Content-Security-Policy": "sandbox",
	} {
		cell.Expect(t, strings.Contains(read.Header.Get(name), want), "%s is %q", name, read.Header.Get(name))
	}
	cell.Expect(t, g.do("HEAD", file, "").is(200).ContentLength == 8, "HEAD has the wrong length")
	g.get(file, "If-None-Match", `"1", W/`+first).is(304)
	second := g.do("PUT", file, "2", "If-Match", strings.Trim(first, `"`)).is(200).Header.Get("ETag")
	g.get(file, "If-None-Match", first).is(200, "2")
	g.get(file, "If-Match", first).is(412)
	g.do("PUT", file, "x", "If-Match", first).is(412)
	g.do("DELETE", file, "", "If-Match", first).is(412)

	// None of these may become an unconditional change.
	for _, header := range [][]string{{"If-Match", ""}, {"If-Match", "null"}, {"If-None-Match", second}, {"Chubby-Sequencer", ""}} {
		g.do("PUT", file, "x", header...).is(400)
		g.do("DELETE", file, "", header...).is(400)
	}
	for _, name := range []string{"Sequencer", "Chubby-Token", "X-Chubby-Sequencer", "Chubby_sequencer", "Fencing-Token", "Ifmatch", "X-If-Match", "If-Generation", "Etag"} {
		g.do("PUT", file, "x", name, "1").is(400, name, "Chubby-Sequencer")
		g.do("DELETE", file, "", name, "1").is(400, name)
		g.do("POST", "/v1/txn", `[{"op":"delete","path":"/app/config"}]`, name, "1").is(400, name)
	}
	g.get(file, "If-Modified-Since", "Sat, 01 Jan 2000 00:00:00 GMT", "If-Range", first, "X-Request-Id", "1").is(200, "2")
	g.do("PUT", file, "x", "If-Match", `"0"`).is(412)
	g.do("PUT", "/v1/files/app/new", "x", "If-Match", `"0"`).is(200)
	g.do("PUT", file, "x", "If-Unmodified-Since", "Sat, 01 Jan 2000 00:00:00 GMT").is(400, "If-Unmodified-Since")
	g.get("/v1/files/app", "If-Match", second).is(412, "directory")
	g.get("/v1/files/app", "If-Match", "*").is(200, "config")
	g.do("PUT", file, "x", "Content-Encoding", "gzip").is(400)
	g.do("PUT", file+"?if_generation=1", "x").is(400, "unknown parameter")
	g.do("PUT", file, strings.Repeat("x", 1<<20+1), "Expect", "100-continue").is(413, "limit_exceeded")
	endless := got(http.NewRequest("PUT", g.base+file, io.MultiReader(strings.NewReader(strings.Repeat("x", 1<<20+1)))))(t)
	cell.Expect(t, got(g.client.Do(endless))(t).StatusCode == 413, "a body of unknown length passed the limit")
	g.do("POST", file, "x").is(405)
	g.get("/v1/file/app").is(404, "invalid_argument")
	g.do("DELETE", "/v1/files/app", "").is(409, "not_empty")
	g.do("DELETE", "/v1/files/?recursive", "").is(400)
	cell.Reads(t, s, "/app/config", "2")

	g.do("PUT", file, strings.Repeat("x", 1<<20), "If-Match", "*").is(200)
	cell.Expect(t, len(g.get(file).is(200).body) == 1<<20, "a large file is cut short")
	g.do("DELETE", "/v1/files/app?recursive", "").is(204)
	g.get("/v1/files/").is(200, "[]")
}

func TestOddPathsNameOneFile(t *testing.T) {
	_, s, g := start(t)
	for _, path := range []string{"/a b", "/100%", "/%2F", "/what?x=1", "/#top", "/a+b&c;d", "/ü/日本", `/back\slash`, "/...", "/<b>"} {
		g.do("PUT", "/v1/files"+escaped(path), path).is(200)
		cell.Reads(t, s, path, path)
		g.get("/v1/files/"+url.PathEscape(path)).is(200, path)
	}
	g.do("PUT", "/v1/files//x///y/", "z").is(200)
	cell.Reads(t, s, "/x/y", "z")
	for _, bad := range []string{"/x/../q", "/x/%2e%2e/q", "/./q", "/q%00", "/q%0A", "/%FF", "/q?x"} {
		g.do("PUT", "/v1/files"+bad, "z").is(400, "invalid_argument")
	}
	g.get("/v1/files/q").is(404)
}

func TestReadsThroughTheGatewayAreNeverStale(t *testing.T) {
	_, s, g := start(t)
	for i := range 50 {
		cell.Write(t, s, "/n", fmt.Sprint("<", i, ">"))
		for range 2 {
			g.get("/v1/files/n").is(200, fmt.Sprint("<", i, ">"))
		}
	}
}

func TestTreesAndTransactions(t *testing.T) {
	_, s, g := start(t)
	made := decode[[]event](g.do("POST", "/v1/txn", `[{"op":"check","path":"/t","if_generation":0}, {"op":"mkdir","path":"/t/d"},
		{"op":"write","path":"/t/a","text":"é\n"}, {"op":"write","path":"/t/b","base64":"AP8="}, {"op":"write","path":"/t/e","text":""},
		{"op":"create","path":"/t/job-","text":"j","sequential":true}]`+"\r\n"))
	cell.Expect(t, made[0].Stat == nil && made[2].Stat.Generation > 0, "the results are %+v", made)
	cell.Reads(t, s, made[5].Path, "j")
	tree := decode[struct{ Revision uint64 }](g.get("/v1/tree/t").is(200, `"text":"é\n"`, `"base64":"AP8="`, `"text":""`))
	guarded := fmt.Sprintf(`[{"op":"check_tree","path":"/t","if_revision":%d},{"op":"delete","path":"/t/b"}]`, tree.Revision)
	g.do("POST", "/v1/txn", guarded).is(200)
	g.do("POST", "/v1/txn", guarded).is(412, "conflict")

	hold := cell.Lock(t, s, "/l", client.LockOptions{})
	cell.OK(t, hold.Release(cell.Context(t)))
	const write = `{"op":"write","path":"/t/a","text":"x"`
	g.do("POST", "/v1/txn", "["+write+`},{"op":"guard","sequencer":"`+hold.Sequencer()+`"}]`).is(412, "stale_sequencer")
	g.do("POST", "/v1/txn", "["+write+"}]", "Chubby-Sequencer", hold.Sequencer()).is(412)
	g.do("POST", "/v1/txn", "["+write+"}]", "If-Match", `"1"`).is(400, "If-Match")
	g.do("POST", "/v1/txn", "["+strings.Repeat(write+"},", 1000)+write+"}]").is(413, "steps")
	for rest, message := range map[string]string{
		`,"if_generation":null}]`: "null", `,"ifGeneration":1}]`: "no field", `,"if_revision":1}]`: "takes no", `,"base64":"AA=="}]`: "either",
		`,"if_generation":1,"if_generation":2}]`: "twice", `,"if_generation":-1}]`: "if_generation", `}`: "]", `}][]`: "]",
		`},{"op":"guard","sequencer":""}]`: "sequencer", `},{"op":"rename"}]`: "step 2", `},{"op":"check_tree","path":"/t"}]`: "needs",
	} {
		g.do("POST", "/v1/txn", "["+write+rest).is(400, message)
	}
	cell.Reads(t, s, "/t/a", "é\n")
}

func TestWriteWhoseReplyIsLostIsReportedAsUnknownAndAppliesOnce(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	s, proxy := c.Connect(client.Options{}), c.Members[0].SocketProxy()
	g := startHTTP(t, c.Tool, "--cell", proxy.Address, "--timeout", "2s", "--lease", "60s")
	cell.Eventually(t, "a session", func() bool { return g.get("/v1/sessions").StatusCode == 200 })
	proxy.Drop(cell.FromMember)
	g.do("POST", "/v1/txn", `[{"op":"create","path":"/q/","text":"job","sequential":true}]`).is(504, "outcome_unknown")
	g.get("/v1/files/q").is(503)
	proxy.Heal()
	cell.Eventually(t, "the cell", func() bool { return g.get("/v1/files/q").StatusCode != 503 })
	jobs, _ := s.List(cell.Context(t), "/q")
	cell.Expect(t, len(jobs) <= 1, "one request made %q", jobs)
}

func TestWatchAndFollowOutlastTheSession(t *testing.T) {
	_, s, g := start(t)
	watch, follow := g.open("GET", "/v1/watch/app?recursive", ""), g.open("GET", "/v1/watch/app/x/config?follow", "")
	watch.expect("watching")
	follow.expect("watching")
	cell.Expect(t, follow.expect("file").Stat == nil, "a missing file has a stat")
	cell.Write(t, s, "/app/x/config", "a\n\nevent: end\n")
	for watch.await("created").Path != "/app/x/config" {
	}
	cell.Expect(t, follow.await("file").Text == "a\n\nevent: end\n", "the follower has another text")
	expireOthers(t, s)
	cell.Write(t, s, "/app/x/config", "b")
	watch.await("resync")
	cell.Expect(t, follow.await("file").Text == "b", "the follower has another text")
	cell.OK(t, s.Delete(cell.Context(t), "/app/x/config", client.DeleteOptions{}))
	watch.await("deleted")
	cell.Expect(t, follow.await("file").Stat == nil, "a deleted file has a stat")
}

func TestFollowerIsSafeOnlyOnceItHasTheFile(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	s, proxy := c.Connect(client.Options{}), c.Members[0].SocketProxy()
	follow := startHTTP(t, c.Tool, "--cell", proxy.Address, "--lease", "3s").open("GET", "/v1/watch/config?follow", "")
	follow.await("file")
	proxy.Drop(cell.BothWays)
	follow.await("jeopardy")
	cell.Eventually(t, "the gateway's session to expire", func() bool { return len(got(s.Sessions(cell.Context(t)))(t)) == 1 })
	cell.Write(t, s, "/config", "new")
	proxy.Heal()
	cell.Expect(t, follow.expect("file").Text == "new", "the follower has another text")
	follow.expect("safe")
}

func TestGatewayHasOnlyItsPrincipalsRights(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, cell.Options{Replicas: 1})
	s, g := c.Connect(client.Options{}), startHTTP(t, c.Tool, "--credentials", c.Issue("web", false))
	cell.Write(t, s, "/secret/key", "k")
	watch := g.open("GET", "/v1/watch/secret/key?follow", "")
	watch.await("file")
	g.get("/v1/files/secret/key").is(200)
	cell.OK(t, s.SetACL(cell.Context(t), "/secret", client.ACL{Read: []string{"admin"}, Write: []string{"admin"}}))
	g.get("/v1/files/secret/key").is(403, "permission_denied")
	g.do("POST", "/v1/locks/secret/l", "").is(403)
	cell.Expect(t, watch.await("end").Code == "permission_denied", "the watch ended for another reason")
}

func TestRegistrationComesBackAndEndsWithItsRequest(t *testing.T) {
	_, s, g := start(t)
	exists := func() bool { return got(s.Exists(cell.Context(t), "/services/web/a"))(t) }
	registration := g.open("POST", "/v1/registrations/services/web/a", "10.0.0.7:80")
	registration.expect("listed")
	cell.Reads(t, s, "/services/web/a", "10.0.0.7:80")
	g.do("POST", "/v1/registrations/services/web", "x").is(409, "already_exists")
	cell.OK(t, s.Delete(cell.Context(t), "/services/web/a", client.DeleteOptions{}))
	cell.Eventually(t, "the file to come back", exists)
	registration.hangUp()
	cell.Eventually(t, "the file to go", func() bool { return !exists() })
}
