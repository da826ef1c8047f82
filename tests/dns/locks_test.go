package dns

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"chubby/client"
	"chubby/tests/cell"
)

const primaryPath, primaryName = "/services/db/primary", "primary.db.chubby"

func TestANameFollowsItsLock(t *testing.T) {
	c, s := start(t)
	first := cell.StartProgram(t, client.Options{Cell: c.Members[0].Socket})
	first.Must(first.Session, "session.lock", "path", primaryPath, "note", "10.0.0.1:5432\n")
	g := startGateway(t, c.Tool)
	g.await(primaryName, "10.0.0.1")
	g.await("db.chubby", "NOERROR")

	next, err := s.RequestLock(cell.Context(t), primaryPath, client.LockOptions{Note: []byte("10.0.0.2:5432"), Linger: true})
	cell.OK(t, err)
	first.Kill()
	second, err := next.Wait(cell.Context(t))
	cell.OK(t, err)
	g.await(primaryName, "10.0.0.2")
	cell.OK(t, second.SetNote(cell.Context(t), []byte("10.0.0.3:5432")))
	g.await(primaryName, "10.0.0.3")

	cell.Write(t, s, primaryPath, "10.0.0.4")
	g.await(primaryName, "10.0.0.4")
	g.awaitLog("skipping the holders of " + primaryPath)
	cell.OK(t, s.Delete(cell.Context(t), primaryPath, client.DeleteOptions{}))
	g.await(primaryName, "10.0.0.3")
}

func TestTheLogSaysOnceWhyAHolderIsNotNamed(t *testing.T) {
	c, s := start(t)
	cell.Write(t, s, primaryPath, "10.0.0.1")
	g := startGateway(t, c.Tool)
	g.await(primaryName, "10.0.0.1")
	for _, path := range []string{primaryPath, "/services/DB", "/services/.hidden"} {
		hold(t, s, path, "10.0.0.2")
		g.awaitLog("skipping the holders of " + path)
	}
	cell.Write(t, s, primaryPath, "10.0.0.3")
	g.await(primaryName, "10.0.0.3")
	cell.Expect(t, strings.Count(g.Stderr(), "skipping") == 3, "the log repeats itself:\n%s", g.Stderr())
}

func TestAForcedHolderIsNotNamed(t *testing.T) {
	c, s := start(t)
	holder := cell.StartProgram(t, client.Options{Cell: c.Members[0].Socket, Lease: time.Minute})
	holder.Must(holder.Session, "session.lock", "path", primaryPath, "note", "10.0.0.1:5432")
	g := startGateway(t, c.Tool)
	g.await(primaryName, "10.0.0.1")
	holder.Pause() // so that it keeps its place
	_, err := s.ForceRelease(cell.Context(t), primaryPath)
	cell.OK(t, err)
	g.await(primaryName, "NXDOMAIN")
	holders, err := s.Holders(cell.Context(t), primaryPath)
	cell.Expect(t, err == nil && len(holders) == 1, "the name went only with the holder's place: %v, %v", holders, err)
}

func TestAFewLocksAreConfirmedByOneCall(t *testing.T) {
	c, s := start(t)
	metrics := cell.FreeAddress()
	c.Members[0].Restart("--metrics", metrics)
	const locks = 20
	for i := range locks {
		hold(t, s, fmt.Sprint("/services/shards/", i), fmt.Sprint("10.0.0.", i))
	}
	startGateway(t, c.Tool).await("7.shards.chubby", "10.0.0.7")
	began, before := time.Now(), cell.Metric(metrics, "chubby_queries_total")
	var calls float64
	cell.Eventually(t, "some confirmations", func() bool {
		calls = cell.Metric(metrics, "chubby_queries_total") - before
		return calls >= 3
	})
	rounds := float64(time.Since(began)/(holderLife/4)) + 3 // one may have been under way, and another due
	cell.Expect(t, calls <= rounds, "%v calls in at most %v rounds", calls, rounds)
}

func TestManyLocksAndManyHolders(t *testing.T) {
	c, s := start(t)
	const locks, readers = 100, 20 // more than are read one by one, and than a listing shows
	var holds []*client.Hold
	for i := range locks {
		holds = append(holds, hold(t, s, fmt.Sprint("/services/shards/", i), fmt.Sprint("10.0.0.", i)))
	}
	var all []string
	for i := range readers {
		all = append(all, fmt.Sprint("10.0.1.", 100+i))
		options := client.LockOptions{Shared: true, Note: []byte(all[i])}
		holds = append(holds, cell.Lock(t, c.Members[0].Connect(client.Options{}), "/services/readers", options))
	}
	g := startGateway(t, c.Tool)
	g.await("readers.chubby", strings.Join(all, " "))
	g.await("99.shards.chubby", "10.0.0.99")
	for _, h := range holds[1 : locks+1] {
		cell.OK(t, h.Release(cell.Context(t)))
	}
	g.await("readers.chubby", strings.Join(all[1:], " "))
	g.await("99.shards.chubby", "NXDOMAIN")
	g.await("0.shards.chubby", "10.0.0.0")
}
