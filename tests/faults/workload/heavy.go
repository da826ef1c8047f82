package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"chubby/client"
	"chubby/internal/wire"
)

// Heavy is a client that makes the costliest entries that it can, beside the round's tree. What it is told does
// not matter. What matters is that the members stay small and alike, and that the others keep their guarantees.
type Heavy struct {
	Options client.Options
	Pause   time.Duration // the mean time between two of its transactions
}

// shapes are transactions at the limits, by their steps, the names in each path and the bytes in each file.
var shapes = []struct{ steps, depth, bytes int }{
	{wire.MaxEditSteps, wire.MaxEditNodes/wire.MaxEditSteps + 1, 0},
	{wire.MaxEditNodes/wire.MaxPathDepth - 1, wire.MaxPathDepth, 0},
	{wire.MaxEditSteps, 2, wire.MaxEditBytes/wire.MaxEditSteps - 64},
	// These are within the limits on bytes alone.
	{wire.MaxEditSteps, wire.MaxPathDepth, 0},
	{wire.MaxEditSteps, wire.MaxPathBytes/2 - 48, 0},
}

func (r *Round) strain(random *rand.Rand) {
	for clean := true; !clean || !r.calm.Load(); {
		time.Sleep(Between(random, 0, 2*r.Heavy.Pause))
		if r.giveUp("heavy") {
			return
		}
		clean = r.strainOnce(random)
	}
}

// strainOnce reports whether it has left nothing behind.
func (r *Round) strainOnce(random *rand.Rand) (clean bool) {
	ctx, cancel := context.WithTimeout(context.Background(), r.Patience/2)
	defer cancel()
	s, err := client.Connect(ctx, r.Heavy.Options)
	if err != nil {
		return false
	}
	defer s.Close()
	root := r.root() + "-heavy"
	if !r.calm.Load() {
		for i := range 16 {
			_, _ = s.Watch(ctx, fmt.Sprint(root, "/", i), i%2 == 0)
		}
		var txn client.Txn
		shape := Pick(random, shapes...)
		for i := range shape.steps {
			txn.Write(fmt.Sprint(root, "/", i, strings.Repeat("/a", shape.depth-2)), make([]byte, shape.bytes), nil)
		}
		_, _ = s.Commit(ctx, &txn)
	}
	err = s.Delete(ctx, root, client.DeleteOptions{Recursive: true})
	return err == nil || errors.Is(err, client.ErrNotFound)
}
