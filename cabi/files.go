package main

// #include "call.h"
import "C"

import (
	"context"
	"time"
	"unsafe"

	"chubby/client"
	"chubby/internal/wire"
)

func read(c *call) error {
	path := c.pathText()
	return begin(c, C.YIELD_DATA, func(ctx context.Context, cl *client.Session) (result, error) {
		return withData(cl.Read(ctx, path))
	})
}

// cached returns a file from the client's cache, and gives the caller its metadata.
func cached(c *call) ([]byte, error) {
	_, cl := connected(c)
	now := time.Duration(c.now_ns)
	if now == 0 {
		now = leaseClock()
	}
	data, st, hit, err := cl.ReadCachedAt(borrow("path", c.path), now)
	if !hit {
		return nil, errWouldBlock
	}
	if err == nil {
		c.putMetadata(st)
	}
	return data, err
}

// readCached fills the caller's buffer if the file fits, and otherwise gives a new block.
func readCached(c *call) error {
	data, err := cached(c)
	if !c.fill(data) {
		putBytes(c, data)
	}
	return err
}

// copyCached fills the caller's buffer, if the file fits.
func copyCached(c *call) error {
	data, err := cached(c)
	c.fill(data)
	return err
}

func (c *call) fill(data []byte) (fits bool) {
	if c.count = C.size_t(len(data)); c.count > c.length {
		return false
	}
	copy(unsafe.Slice((*byte)(c.buffer), len(data)), data)
	return true
}

func statCached(c *call) error {
	_, cl := connected(c)
	st, hit, err := cl.StatCached(borrow("path", c.path))
	if !hit {
		return errWouldBlock
	}
	if err == nil {
		c.putMetadata(st)
	}
	return err
}

func stat(c *call) error {
	path := c.pathText()
	return begin(c, C.YIELD_METADATA, func(ctx context.Context, cl *client.Session) (result, error) {
		return withStat(cl.Stat(ctx, path))
	})
}

func exists(c *call) error {
	path := c.pathText()
	return begin(c, C.YIELD_NUMBER, func(ctx context.Context, cl *client.Session) (result, error) {
		found, err := cl.Exists(ctx, path)
		return result{number: uint64(bit(found))}, err
	})
}

func write(c *call) error {
	path, data, options := c.pathText(), c.contents(), c.writeOptions()
	return begin(c, C.YIELD_METADATA, func(ctx context.Context, cl *client.Session) (result, error) {
		return withStat(cl.Write(ctx, path, data, options))
	})
}

func listNames(c *call) error {
	path := c.pathText()
	return begin(c, C.YIELD_NAMES, func(ctx context.Context, cl *client.Session) (result, error) {
		names, err := cl.List(ctx, path)
		return result{names: names}, err
	})
}

func mkdir(c *call) error {
	path := c.pathText()
	return begin(c, C.YIELD_NOTHING, func(ctx context.Context, cl *client.Session) (result, error) {
		return result{}, cl.Mkdir(ctx, path)
	})
}

func deleteNode(c *call) error {
	path, options := c.pathText(), changeOptions(c.options, C.CHUBBY_RECURSIVE)
	return begin(c, C.YIELD_NOTHING, func(ctx context.Context, cl *client.Session) (result, error) {
		return result{}, cl.Delete(ctx, path, options)
	})
}

func transaction(c *call) error {
	txn := c.steps()
	return begin(c, C.YIELD_METADATA, func(ctx context.Context, cl *client.Session) (result, error) {
		stats, err := cl.Commit(ctx, txn)
		return result{stats: stats}, err
	})
}

func getACL(c *call) error {
	path := c.pathText()
	return begin(c, C.YIELD_ACL, func(ctx context.Context, cl *client.Session) (result, error) {
		acl, err := cl.ACL(ctx, path)
		return result{acl: acl}, err
	})
}

func setACL(c *call) error {
	lists := (*C.chubby_acl_lists)(c.options)
	if lists == nil {
		refuse(wire.Code_INVALID_ARGUMENT, "acl is NULL")
	}
	path := c.pathText()
	acl := client.ACL{Read: texts(lists.read), Write: texts(lists.write), Admin: texts(lists.admin)}
	return begin(c, C.YIELD_NOTHING, func(ctx context.Context, cl *client.Session) (result, error) {
		return result{}, cl.SetACL(ctx, path, acl)
	})
}
