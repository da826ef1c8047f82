// Package ui is `chubby ui`: a read-only page that shows a cell. docs/ui.md is its manual.
//
// The page, in the folder of that name, is plain JavaScript with no build step. Once a second it asks for the cell's
// status and for the view that it shows. Searching and paging are done here, on lists that are kept for a moment, so
// that the browser gets a screenful however large the cell is. The requests under /api are for that page alone.
package ui

import (
	"context"
	"embed"
	"net"
	"net/http"
	"path"
	"strings"
	"time"

	"chubby/client"
	"chubby/gateway/web"
	"chubby/internal/shape"
	"chubby/internal/wire"
)

//go:embed page
var page embed.FS

const (
	maxConnections = 256
	maxViews       = 16 // being made or sent at once

	// statusTimeout is short, so that the page soon says that nobody answers.
	statusTimeout = 3 * time.Second

	// pagePolicy lets only the page's own files run, and has the browser refuse any attempt to turn text into markup.
	pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

// contentTypes stands in for package mime, which on Windows takes whatever the registry says.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

// Server shows a cell as one principal sees it.
type Server struct {
	options client.Options
	cell    *client.Client
	lists   lists
	places  chan struct{}
}

// New returns a server. It does not touch the network.
func New(options client.Options) *Server {
	options.NoCache = true // so that an open page never holds up a writer
	return &Server{options: options, cell: client.New(options), places: make(chan struct{}, maxViews)}
}

// Connect opens the session, to learn early whether the options are good.
func (s *Server) Connect(ctx context.Context) error {
	_, err := s.cell.Session(ctx)
	return err
}

// Serve answers until ctx ends. The page's own files need no token, since they tell nothing of the cell.
func (s *Server) Serve(ctx context.Context, l net.Listener, token string) error {
	defer s.cell.Close()
	guard := web.Guard{Token: token, Public: func(path string) bool { return !strings.HasPrefix(path, apiPrefix) }}
	server := web.Server{Handler: http.HandlerFunc(s.answer), Guard: guard, Connections: maxConnections}
	return server.Serve(ctx, l)
}

const apiPrefix = "/api/"

// views has the parameters of each request, and what answers it.
var views = map[string]struct {
	parameters []string
	make       func(*Server, context.Context, *web.Query) (any, error)
}{
	"cell":     {nil, (*Server).status},
	"locks":    {[]string{"q", "offset"}, (*Server).locks},
	"lock":     {[]string{"path"}, (*Server).lock},
	"tree":     {[]string{"path", "q", "offset"}, (*Server).tree},
	"sessions": {[]string{"q", "offset", "sort"}, (*Server).sessions},
	"session":  {[]string{"id"}, (*Server).session},
	"history":  {append([]string{"q"}, web.HistoryFilters...), (*Server).history},
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	name, isView := strings.CutPrefix(r.URL.Path, apiPrefix)
	var err error
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		web.FailWith(w, http.StatusMethodNotAllowed, web.Invalid("this page changes nothing"))
	case isView:
		err = s.sendView(w, r, name)
	default:
		err = sendFile(w, name)
	}
	if err != nil {
		web.Fail(w, err)
	}
}

var errNoSuchPage = wire.Errorf(wire.Code_NOT_FOUND, "there is no such page")

func sendFile(w http.ResponseWriter, name string) error {
	if name == "/" {
		name = "/index.html"
	}
	data, err := page.ReadFile("page" + name)
	if err != nil {
		return errNoSuchPage
	}
	w.Header().Set("Content-Security-Policy", pagePolicy)
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	web.Send(w, http.StatusOK, contentTypes[path.Ext(name)], data)
	return nil
}

func (s *Server) sendView(w http.ResponseWriter, r *http.Request, name string) error {
	view, known := views[name]
	if !known {
		return errNoSuchPage
	}
	select {
	case s.places <- struct{}{}:
		defer func() { <-s.places }()
	case <-r.Context().Done():
		return client.ErrCancelled
	}
	query := web.ParseQuery(r.URL.RawQuery, view.parameters)
	value, err := view.make(s, r.Context(), &query)
	if err == nil {
		web.Send(w, http.StatusOK, web.JSONType, web.Encode(value))
	}
	return err
}

type cellView struct {
	shape.Status
	Principal string `json:"principal"` // empty until there has been a session
	Admin     bool   `json:"admin"`
}

// status needs no session, and so answers without a quorum.
func (s *Server) status(ctx context.Context, _ *web.Query) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := client.Status(ctx, s.options)
	if err != nil {
		return nil, err
	}
	view := cellView{Status: shape.StatusOf(status)}
	if session := s.cell.Current(); session != nil {
		view.Principal, view.Admin = session.Principal(), session.IsAdmin()
	}
	return view, nil
}
