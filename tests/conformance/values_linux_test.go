package conformance

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"chubby/client"
)

// The Go interpreter's arguments. One that is absent has its zero value.

func (f fields) path() string         { return f.field("path") }
func (f fields) data() []byte         { return []byte(f.field("data")) }
func (f fields) flag(key string) bool { return f.field(key) == "true" }

func (f fields) number(key string) uint64 {
	n, _ := strconv.ParseUint(f.field(key), 10, 64)
	return n
}

func (f fields) duration(key string) time.Duration {
	return time.Duration(f.number(key)) * time.Millisecond
}

func (f fields) list(key string) []string {
	if f[key] == nil {
		return nil
	}
	return strings.FieldsFunc(f.field(key), func(r rune) bool { return r == ',' })
}

func (f fields) generation() *uint64 {
	if f["if_generation"] == nil {
		return nil
	}
	return new(f.number("if_generation"))
}

func (f fields) writeOptions() client.WriteOptions {
	return client.WriteOptions{IfGeneration: f.generation(), Sequencer: f.field("sequencer")}
}

func (f fields) lockOptions() client.LockOptions {
	return client.LockOptions{
		Shared: f.flag("shared"), Limit: int(f.number("limit")), Try: f.field("wait_ms") == "0",
		Note: []byte(f.field("note")), LockDelay: f.duration("lock_delay_ms"),
	}
}

// The Go interpreter's results. Those that take a call's error return it.

func (q *request) put(keysAndValues ...any) {
	for i := 0; i < len(keysAndValues); i += 2 {
		fmt.Fprintf(&q.reply, "%s=%s ", keysAndValues[i], url.PathEscape(fmt.Sprint(keysAndValues[i+1])))
	}
}

func (q *request) putEach(key string, values []string) {
	for _, value := range values {
		q.put(key, value)
	}
}

func (q *request) putStat(s client.Stat, err error) error {
	q.put("instance", s.Instance, "generation", s.Generation, "acl_generation", s.ACLGeneration,
		"size", s.Size, "checksum", s.Checksum, "is_dir", s.IsDir, "ephemeral", s.Ephemeral)
	return err
}

func (q *request) putData(data []byte, s client.Stat, err error) error {
	q.put("data", string(data))
	return q.putStat(s, err)
}

func (q *request) putRequests(requests []client.Request, err error) error {
	q.put("count", len(requests))
	for _, r := range requests {
		q.put("session", r.Session, "token", r.Token, "principal", r.Principal, "host", r.Host, "pid", r.PID,
			"note", string(r.Note), "since", r.Since.Unix(), "shared", r.Shared, "limit", r.Limit, "broken", r.Broken)
	}
	return err
}

func (q *request) keep(object any, err error) error {
	opened.Store(q.field("id"), object)
	return err
}

func (q *request) keepHold(h *client.Hold, err error) error {
	if err == nil {
		q.put("token", h.Token(), "sequencer", h.Sequencer())
	}
	return q.keep(h, err)
}

func (q *request) keepHandle(h *client.Handle, err error) error {
	if err == nil {
		q.put("instance", h.Instance())
	}
	return q.keep(h, err)
}
