package web

import (
	"container/list"
	"net"
	"net/http"
	"sync"
)

// connTable keeps the number of connections within a limit. If it stopped accepting there, a program that leaked
// connections would shut out everybody else. So it makes room, by closing one that is doing nothing.
type connTable struct {
	limit int

	mu        sync.Mutex // guards the rest, and each conn's place
	open      int
	strangers list.List // that have yet to make a request which the guard admits, the oldest first
	idle      list.List // the others, unless they are pinned; the least recently used first
}

type conn struct {
	net.Conn
	table *connTable

	closed  bool
	list    *list.List // nil while it is pinned
	element *list.Element
}

type connKey struct{}

func connOf(r *http.Request) *conn {
	c, _ := r.Context().Value(connKey{}).(*conn)
	return c
}

// Pin keeps a request's connection from being closed to make room, until Unpin.
func Pin(r *http.Request) { connOf(r).move(func(*connTable) *list.List { return nil }) }

// Unpin undoes Pin.
func Unpin(r *http.Request) { connOf(r).touch() }

// HasBacklog reports whether bytes that were sent to a request's caller are known to be still on their way.
func HasBacklog(r *http.Request) bool {
	c := connOf(r)
	return c != nil && hasBacklog(c.Conn)
}

func (c *conn) touch() { c.move(func(t *connTable) *list.List { return &t.idle }) }

// move accepts a nil conn, which is that of a request that came by no Server.
func (c *conn) move(to func(*connTable) *list.List) {
	if c != nil {
		c.table.mu.Lock()
		defer c.table.mu.Unlock()
		c.placeLocked(to(c.table))
	}
}

func (c *conn) placeLocked(to *list.List) {
	if c.list != nil {
		c.list.Remove(c.element)
	}
	if c.list = nil; to != nil && !c.closed {
		c.list, c.element = to, to.PushBack(c)
	}
}

func (c *conn) Close() error {
	c.table.mu.Lock()
	if !c.closed {
		c.closed = true
		c.table.open--
		c.placeLocked(nil)
	}
	c.table.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite lets the server refuse a body that is still arriving, without a reset that would lose its answer.
func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// add counts a new connection, and returns any that must be closed for it. Strangers go first, unless they are so
// few that the oldest may have only just arrived.
func (t *connTable) add(c *conn) (evicted *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open++
	c.placeLocked(&t.strangers)
	switch {
	case t.open <= t.limit:
		return nil
	case t.strangers.Len() > t.limit/8 || t.idle.Len() == 0:
		return t.strangers.Front().Value.(*conn)
	}
	return t.idle.Front().Value.(*conn)
}

type listener struct {
	net.Listener
	table *connTable
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted, table: l.table}
	if evicted := l.table.add(c); evicted != nil {
		evicted.Close()
	}
	return c, nil
}
