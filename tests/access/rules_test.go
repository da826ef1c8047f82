package access

import (
	"errors"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func TestWriterCannotChooseWhoReads(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, alone), cell.Context(t)
	admin, bob := c.Connect(long), as(c, "bob")
	cell.Write(t, admin, "/secret", "one")
	cell.OK(t, admin.SetACL(ctx, "/secret", client.ACL{Read: []string{"alice"}, Write: []string{"bob"}}))
	var txn client.Txn
	txn.Delete("/secret", false, nil)
	txn.Write("/secret", []byte("two"), nil)
	cell.OK(t, errorOf(bob.Commit(ctx, &txn)))
	cell.Write(t, admin, "/secret", "three")
	cell.Fails(t, errorOf(bob.Read(ctx, "/secret")), client.ErrPermissionDenied)
}

// An agent keeps answers and subscriptions together with the list that governs them.
func TestRuleReachesAllThatAMemberHasKeptUnderIt(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, withAgent), cell.Context(t)
	admin, app := c.Connect(long), c.Member("a1").Connect(long)
	for _, root := range []string{"/there", "/missing"} {
		if root == "/there" {
			cell.Write(t, admin, root+"/d/f", "secret")
		}
		look := func() map[string]error {
			return map[string]error{
				"contents": errorOf(app.Read(ctx, root+"/d/f")), "listing": errorOf(app.List(ctx, root+"/d")), "absence": errorOf(app.Stat(ctx, root+"/d/x/y")),
			}
		}
		for name, shut := range map[string]func(){
			"set":   func() { cell.OK(t, admin.SetACL(ctx, root, only("admin"))) },
			"clear": func() { cell.OK(t, admin.ClearACL(ctx, root+"/d")) },
		} {
			if name == "clear" {
				cell.OK(t, admin.SetACL(ctx, root, only("admin")))
				cell.OK(t, admin.SetACL(ctx, root+"/d", only("*")))
			}
			w, err := app.Watch(ctx, root+"/d", true)
			cell.OK(t, err)
			file, err := app.Follow(ctx, root+"/d/f")
			cell.OK(t, err)
			tree, err := app.FollowTree(ctx, root+"/d")
			cell.OK(t, err)
			cell.Eventually(t, "the answers to be cached", func() bool {
				look()
				_, _, hit, _ := app.ReadCached(root + "/d/f")
				return hit
			})

			shut()
			denied(t, look())
			for err == nil {
				_, err = w.Next(ctx)
			}
			cell.Fails(t, err, client.ErrPermissionDenied)
			cell.Eventually(t, "the followers to be refused", func() bool {
				return file.Get().Stale && errors.Is(tree.Get().Err, client.ErrPermissionDenied)
			})

			cell.OK(t, admin.ClearACL(ctx, root))
			for what, err := range look() {
				cell.Expect(t, !errors.Is(err, client.ErrPermissionDenied), "%s after %s: the refusal is still cached", what, name)
			}
			cell.Eventually(t, "the followers to go on", func() bool { return !file.Get().Stale && !tree.Get().Stale })
			file.Close()
			tree.Close()
		}
	}
}

func TestWatchHearsThatARuleHasUncoveredFiles(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, alone), cell.Context(t)
	admin, app := c.Connect(long), as(c, "app")
	cell.OK(t, admin.SetACL(ctx, "/dir", only("admin")))
	w, err := app.Watch(ctx, "/", true)
	cell.OK(t, err)
	cell.Write(t, admin, "/dir/f", "")
	cell.OK(t, admin.SetACL(ctx, "/no/node", only("app")))
	cell.OK(t, admin.ClearACL(ctx, "/dir"))
	for _, want := range []client.EventKind{client.Changed, client.Resync} {
		event, err := w.Next(ctx)
		cell.Expect(t, err == nil && event.Kind == want, "got %+v, %v; want %v", event, err, want)
	}
}
