package http

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

var asAttachment = []string{"attachment"}

func (g *Gateway) getFile(c *call) error {
	data, stat, err := g.files.Read(c.r.Context(), c.path)
	if errors.Is(err, client.ErrInvalidArgument) { // the path is good, so it is a directory's
		return g.getDirectory(c)
	} else if err != nil {
		return err
	}
	if tags := c.r.Header[ifMatch]; tags != nil && !namesGeneration(tags, stat.Generation) {
		return wire.Errorf(wire.Code_CONFLICT, "%q has generation %d", c.path, stat.Generation)
	}
	header := c.w.Header()
	header["Etag"], header["Content-Disposition"] = []string{entityTag(stat.Generation)}, asAttachment
	if tags := c.r.Header[ifNoneMatch]; tags != nil && namesGeneration(tags, stat.Generation) {
		web.Send(c.w, http.StatusNotModified, "", nil)
		return nil
	}
	return g.send(c, "application/octet-stream", data)
}

func (g *Gateway) getDirectory(c *call) error {
	if tags := c.r.Header[ifMatch]; tags != nil && !slices.Equal(tags, []string{"*"}) {
		return wire.Errorf(wire.Code_CONFLICT, "%q is a directory, which has no ETag", c.path)
	}
	return g.list(c, func(ctx context.Context) (any, error) {
		entries, err := g.files.Entries(ctx, c.path)
		return shape.List(entries, func(e client.Entry) shape.Entry {
			return shape.Entry{Name: e.Name, Path: wire.Join(c.path, e.Name), IsDir: e.IsDir}
		}), err
	})
}

func (g *Gateway) getStat(c *call) error {
	stat, err := g.files.Stat(c.r.Context(), c.path)
	if err != nil {
		return err
	}
	return g.send(c, web.JSONType, web.Encode(shape.StatOf(stat)))
}

// change commits a transaction, and goes on if its caller hangs up. To abandon it would hold up every other caller's
// reads until the cell had confirmed that.
func (g *Gateway) change(c *call, t *client.Txn) ([]client.Stat, error) {
	return g.files.Commit(context.WithoutCancel(c.r.Context()), t)
}

func (g *Gateway) putFile(c *call) error {
	t, ifGeneration, err := conditionalTxn(c.r.Header, c.path)
	if err != nil {
		return err
	}
	t.Write(c.path, c.body, ifGeneration)
	stats, err := g.change(c, t)
	if err != nil {
		return err
	}
	stat := stats[len(stats)-1]
	c.w.Header().Set("ETag", entityTag(stat.Generation))
	web.Send(c.w, http.StatusOK, web.JSONType, web.Encode(shape.StatOf(stat)))
	return nil
}

func (g *Gateway) deleteFile(c *call) error {
	recursive := c.query.Bool("recursive")
	t, ifGeneration, err := conditionalTxn(c.r.Header, c.path)
	if err = cmp.Or(c.query.Err, err); err != nil {
		return err
	}
	t.Delete(c.path, recursive, ifGeneration)
	if _, err = g.change(c, t); err == nil {
		web.Send(c.w, http.StatusNoContent, "", nil)
	}
	return err
}

// node is a file or a directory, in a tree or a transaction's result, or as a follower is sent it.
type node struct {
	Path string      `json:"path"`
	Stat *shape.Stat `json:"stat"` // null if there is none
	shape.Contents
}

func nodeOf(n client.Node) node {
	result := node{Path: n.Path, Stat: new(shape.StatOf(n.Stat))}
	if !n.Stat.IsDir {
		result.Contents = shape.ContentsOf(n.Data)
	}
	return result
}

type tree struct {
	Path     string `json:"path"`
	Revision uint64 `json:"revision"`
	Partial  bool   `json:"partial"`
	Nodes    []node `json:"nodes"`
}

func (g *Gateway) getTree(c *call) error {
	return g.list(c, func(ctx context.Context) (any, error) {
		t, err := g.files.ReadTree(ctx, c.path)
		if err != nil {
			return nil, err
		}
		result := tree{t.Path, t.Revision, t.Partial, make([]node, 0, t.Len())}
		for n := range t.All() {
			result.Nodes = append(result.Nodes, nodeOf(n))
		}
		return result, nil
	})
}
