package lasting

import (
	"context"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// To Next alone, a file that comes and goes is no change. But a program that has seen it with Get, as `chubby sync`
// may, would then keep it for ever.
func TestAFileThatGetHasShownIsHeardToGo(t *testing.T) {
	t.Parallel()
	for name, await := range map[string]func(*client.TreeFollower, context.Context) error{
		"Wait": (*client.TreeFollower).Wait,
		"Next": func(f *client.TreeFollower, ctx context.Context) error { _, err := f.Next(ctx); return err },
	} {
		t.Run(name, func(t *testing.T) {
			_, me := start(t)
			ctx := cell.Context(t)
			cell.OK(t, me.Mkdir(ctx, "/web"))
			f := got(me.FollowTree(ctx, "/web"))(t)
			cell.Expect(t, f.Get().Len() == 1, "the directory is not empty")
			got(me.Write(ctx, "/web/a", nil, client.WriteOptions{}))(t)
			cell.OK(t, f.Wait(ctx))
			cell.Expect(t, f.Get().Len() == 2, "the file has not come")
			cell.OK(t, me.Delete(ctx, "/web/a", client.DeleteOptions{}))
			cell.OK(t, await(f, ctx))
			cell.Expect(t, f.Get().Len() == 1, "the file has not gone")
		})
	}
}
