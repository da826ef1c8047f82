package http

import (
	"cmp"
	_ "embed"
	"net/http"
	"slices"
	"strings"

	"chubby/gateway/web"
	"chubby/internal/wire"
)

//go:embed openapi.json
var openAPI []byte

// route is one kind of request. A test holds the table against openapi.json.
type route struct {
	method     string
	pattern    string // which may end in {path} or {id}
	class      class
	maxBody    int64
	parameters []string
	conditions []string // the headers of conditions.go that it obeys
	handle     func(*Gateway, *call) error
}

var (
	ofGeneration = []string{ifMatch, ifNoneMatch}
	ofWrite      = []string{ifMatch, ifNoneMatch, sequencerHeader}
)

var routes = []route{
	{"GET", "/v1/files/{path}", calls, 0, nil, ofGeneration, (*Gateway).getFile},
	{"HEAD", "/v1/files/{path}", calls, 0, nil, ofGeneration, (*Gateway).getFile},
	{"PUT", "/v1/files/{path}", calls, wire.MaxFileBytes, nil, ofWrite, (*Gateway).putFile},
	{"DELETE", "/v1/files/{path}", calls, 0, []string{"recursive"}, []string{ifMatch, sequencerHeader}, (*Gateway).deleteFile},
	{"GET", "/v1/stat/{path}", calls, 0, nil, nil, (*Gateway).getStat},
	{"GET", "/v1/tree/{path}", calls, 0, nil, nil, (*Gateway).getTree},
	{"POST", "/v1/txn", calls, maxTxnBytes, nil, []string{sequencerHeader}, (*Gateway).commit},
	{"GET", "/v1/watch/{path}", watches, 0, []string{"recursive", "follow"}, nil, (*Gateway).watch},
	{"POST", "/v1/locks/{path}", holds, wire.MaxNoteBytes, []string{"wait", "shared", "limit", "lock_delay", "ttl"}, nil, (*Gateway).lock},
	{"GET", "/v1/holds/{id}", instant, 0, []string{"at_most"}, nil, (*Gateway).getHold},
	{"DELETE", "/v1/holds/{id}", instant, 0, nil, nil, (*Gateway).deleteHold},
	{"GET", "/v1/check", calls, 0, []string{"path", "exclusive"}, []string{sequencerHeader}, (*Gateway).check},
	{"POST", "/v1/registrations/{path}", registrations, maxRegistrationBytes, nil, nil, (*Gateway).register},
	{"GET", "/v1/locks", calls, 0, nil, nil, (*Gateway).getLocks},
	{"GET", "/v1/locks/{path}", calls, 0, nil, nil, (*Gateway).getLocks},
	{"GET", "/v1/holders/{path}", calls, 0, []string{"waiters", "standing"}, nil, (*Gateway).getHolders},
	{"GET", "/v1/status", calls, 0, nil, nil, (*Gateway).getStatus},
	{"GET", "/v1/sessions", calls, 0, nil, nil, (*Gateway).getSessions},
	{"GET", "/v1/history", calls, 0, append([]string{"count"}, web.HistoryFilters...), nil, (*Gateway).getHistory},
	{"GET", "/v1/openapi.json", instant, 0, nil, nil, (*Gateway).getOpenAPI},
}

// findRoute returns a request's route and what stands for its {path} or {id}, or else the methods that would have one.
// http.ServeMux would redirect a path with ".." in it, and a client that followed would change a file that it never named.
func findRoute(method, path string) (found *route, rest, allowed string) {
	var others []string
	for i := range routes {
		prefix, _, open := strings.Cut(routes[i].pattern, "{")
		if rest, ok := strings.CutPrefix(path, prefix); !ok || !open && rest != "" {
			continue
		} else if routes[i].method == method {
			return &routes[i], rest, ""
		}
		others = append(others, routes[i].method)
	}
	return nil, "", strings.Join(others, ", ")
}

// parse checks all of a request that it can without its body.
func (r *route) parse(c *call) error {
	for header := range c.r.Header {
		if looksLikeCondition(header) && !slices.Contains(r.conditions, header) {
			return web.Invalid("%s %s cannot obey the header %s; as conditions it takes %s", r.method, r.pattern, header, cmp.Or(strings.Join(r.conditions, ", "), "none"))
		}
	}
	if c.query = web.ParseQuery(c.r.URL.RawQuery, r.parameters); c.query.Err != nil || strings.HasSuffix(r.pattern, "{id}") {
		return c.query.Err
	}
	var invalid *wire.Error
	c.path, invalid = wire.CleanPath("/" + c.path)
	return invalid.Err()
}

func (g *Gateway) getOpenAPI(c *call) error {
	web.Send(c.w, http.StatusOK, web.JSONType, openAPI)
	return nil
}
