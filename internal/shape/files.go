package shape

import (
	"context"
	"errors"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"chubby/client"
	"chubby/internal/wire"
)

// Stat is what `chubby stat` prints.
type Stat struct {
	Instance      uint64    `json:"instance"`
	Generation    uint64    `json:"generation"`
	ACLGeneration uint64    `json:"acl_generation"`
	Size          uint64    `json:"size"`
	Checksum      uint32    `json:"checksum"`
	IsDir         bool      `json:"is_dir"`
	Ephemeral     bool      `json:"ephemeral"`
	Modified      time.Time `json:"modified,omitzero"`
	ModifiedBy    string    `json:"modified_by,omitzero"`
	Owner         uint64    `json:"owner,omitzero"`
}

func StatOf(stat client.Stat) Stat { return Stat(stat) }

// Entry is an item of `chubby ls`.
type Entry struct {
	Name  string `json:"name"`
	Path  string `json:"path"`
	IsDir bool   `json:"is_dir"`
	Stat  *Stat  `json:"stat,omitempty"` // with -l
}

// AddStats fills in the metadata of the entries. One that has been deleted meanwhile, or may not be read, gets none.
func AddStats(ctx context.Context, s client.Conn, entries []Entry) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(wire.QueryWindow)
	for i, entry := range entries {
		calls.Go(func() error {
			stat, err := s.Stat(ctx, entry.Path)
			if err == nil {
				entries[i].Stat = new(StatOf(stat))
			} else if errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrPermissionDenied) {
				return nil
			}
			return err
		})
	}
	return calls.Wait()
}

// Event is a line of `chubby watch`.
type Event struct {
	Kind     string `json:"kind"`
	Path     string `json:"path"`
	Instance uint64 `json:"instance"`
}

func EventOf(e client.Event) Event { return Event{e.Kind.String(), e.Path, e.Instance} }

// Rule is what `chubby acl` prints.
type Rule struct {
	Path   string   `json:"path,omitzero"` // of the rule
	Read   []string `json:"read"`
	Write  []string `json:"write"`
	Admin  []string `json:"admin"`
	Hidden bool     `json:"hidden,omitzero"`
}

func RuleOf(r client.Rule) Rule {
	return Rule{r.Path, append([]string{}, r.Read...), append([]string{}, r.Write...), append([]string{}, r.Admin...), r.Hidden}
}

// Contents is a file's bytes: Text if they are UTF-8 with no control character but tabs and line ends, and else Base64.
type Contents struct {
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
}

func ContentsOf(data []byte) Contents {
	if utf8.Valid(data) && !slices.ContainsFunc(data, func(b byte) bool { return b < ' ' && b != '\t' && b != '\n' && b != '\r' }) {
		return Contents{Text: new(string(data))}
	}
	return Contents{Base64: data}
}
