package access

import (
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func only(names ...string) client.ACL { return client.ACL{Read: names, Write: names, Admin: names} }

func TestPrincipalsComeFromCertificatesAndTheSocket(t *testing.T) {
	t.Parallel()
	c, ctx, me := cell.Start(t, withAgent), cell.Context(t), userName(t)
	admin, app, local := c.Member("r1").Connect(long), as(c, "app"), c.Member("a1").Connect(long)
	for s, want := range map[*client.Session]string{admin: me + "@r1", app: "app", local: me + "@a1"} {
		cell.Expect(t, s.Principal() == want, "the principal is %q, want %q", s.Principal(), want)
	}
	cell.Write(t, admin, "/f", "")
	for entry, want := range map[string][2]bool{
		"*": {true, true}, "app": {true, false}, me + "@a1": {false, true}, me + "@*": {false, true}, "*@a1": {false, true},
		"*@r1": {}, "other@a1": {}, "app@a1": {}, me: {}, "ap": {},
	} {
		cell.OK(t, admin.SetACL(ctx, "/f", only(entry)))
		got := [2]bool{errorOf(app.Read(ctx, "/f")) == nil, errorOf(local.Read(ctx, "/f")) == nil}
		cell.Expect(t, got == want, "%q admits the credentials and the local user: %v, want %v", entry, got, want)
	}
}

func TestAccessListsGovernEveryCall(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, alone), cell.Context(t)
	admin, owner, reader, stranger := c.Connect(long), as(c, "owner"), as(c, "reader"), as(c, "stranger")
	cell.OK(t, admin.Mkdir(ctx, "/top/private"))
	cell.OK(t, admin.SetACL(ctx, "/top/private", client.ACL{Read: []string{"owner", "reader"}, Write: []string{"owner"}, Admin: []string{"owner"}}))
	const dir, file = "/top/private", "/top/private/f"
	cell.Write(t, owner, file, "secret")
	hold := cell.Lock(t, owner, file, client.LockOptions{Note: []byte("secret")})

	denied(t, map[string]error{
		"read":         errorOf(stranger.Read(ctx, file)),
		"stat":         errorOf(stranger.Stat(ctx, file)),
		"missing file": errorOf(stranger.Exists(ctx, dir+"/missing")),
		"list":         errorOf(stranger.List(ctx, dir)),
		"access lists": errorOf(stranger.ACL(ctx, file)),
		"watch":        errorOf(stranger.Watch(ctx, dir, true)),
		"holders":      errorOf(stranger.Holders(ctx, file)),
		"waiters":      errorOf(stranger.Waiters(ctx, file)),
	})
	for _, s := range []*client.Session{reader, stranger} {
		denied(t, map[string]error{
			"write":            errorOf(s.Write(ctx, file, nil, client.WriteOptions{})),
			"create":           errorOf(s.Create(ctx, dir+"/a/b", nil, client.CreateOptions{Ephemeral: true})),
			"replace":          errorOf(s.Create(ctx, file, nil, client.CreateOptions{Replace: true})),
			"mkdir":            s.Mkdir(ctx, dir+"/d"),
			"delete":           s.Delete(ctx, file, client.DeleteOptions{}),
			"delete the above": s.Delete(ctx, "/top", client.DeleteOptions{Recursive: true}),
			"lock":             errorOf(s.Lock(ctx, dir+"/unused", exclusive)),
			"shared lock":      errorOf(s.Lock(ctx, dir+"/unused", client.LockOptions{Shared: true})),
			"force":            errorOf(s.ForceRelease(ctx, file)),
			"set access lists": s.SetACL(ctx, file, only("*")),
		})
	}
	for s, want := range map[*client.Session]int{reader: 1, stranger: 0} {
		locks, err := s.Locks(ctx, "/")
		cell.Expect(t, err == nil && len(locks) == want, "%s sees the locks %+v: %v", s.Principal(), locks, err)
	}
	cell.Reads(t, reader, file, "secret")
	cell.Stands(t, owner, hold)
}

func TestLosingReadAccessEmptiesTheCacheAndSilencesWatches(t *testing.T) {
	t.Parallel()
	c, ctx := cell.Start(t, alone), cell.Context(t)
	admin, app := c.Connect(long), as(c, "app")
	cell.Write(t, admin, "/dir/f", "secret")
	w, err := app.Watch(ctx, "/", true)
	cell.OK(t, err)
	look := func() map[string]error {
		return map[string]error{
			"contents": errorOf(app.Read(ctx, "/dir/f")), "listing": errorOf(app.List(ctx, "/dir")), "absence": errorOf(app.Exists(ctx, "/dir/missing")),
		}
	}
	cell.Eventually(t, "the answers to be cached", func() bool {
		look()
		_, _, hit, _ := app.ReadCached("/dir/f")
		return hit
	})
	cell.OK(t, admin.SetACL(ctx, "/dir", only("admin")))
	denied(t, look())

	cell.Write(t, admin, "/dir/hidden", "")
	cell.Lock(t, admin, "/dir/hidden-lock", exclusive)
	cell.Write(t, admin, "/public", "")
	for event := (client.Event{}); event.Path != "/public"; {
		event, err = w.Next(ctx)
		cell.OK(t, err)
		cell.Expect(t, event.Path != "/dir/hidden" && event.Path != "/dir/hidden-lock", "the watch heard of %s", event.Path)
	}
}
