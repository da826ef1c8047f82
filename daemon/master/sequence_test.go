package master_test

import (
	"testing"

	"chubby/client"
	"chubby/internal/wire"
)

func TestSequentialNameInvalidatesItsAbsenceAndTheListingAlone(t *testing.T) {
	inCell(t, func(c *cell) {
		writer, reader := c.connect(), c.connect()
		create := func() string {
			h, err := writer.Create(c.ctx, "/q/job-", []byte("x"), client.CreateOptions{Sequential: true})
			c.ok(err)
			return h.Path()
		}
		first := create()
		c.reads(reader, first, "x")
		next := "/q/" + wire.SequentialName("job-", c.stats().Counter+1)
		_, err := reader.Stat(c.ctx, next)
		c.fails(err, client.ErrNotFound)
		_, err = reader.List(c.ctx, "/q")
		c.ok(err)

		second := create()
		c.expect(second == next, "the second file is %s, want %s", second, next)
		_, _, hit, _ := reader.ReadCached(first)
		c.expect(hit, "the first file has left the cache")
		c.reads(reader, second, "x")
		names, err := reader.List(c.ctx, "/q")
		c.expect(err == nil && len(names) == 2, "the listing is %q, %v", names, err)
	})
}
