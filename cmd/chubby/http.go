package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	httpgateway "chubby/gateway/http"
	"chubby/gateway/web"
	"chubby/internal/local"
	"chubby/internal/logqueue"
	"chubby/internal/wire"
)

func init() { register(newHTTPCommand) }

// httpJob is one `chubby http`, as its command line describes it.
type httpJob struct {
	listen, tokenFile, certFile, keyFile string
	lease                                time.Duration
}

func newHTTPCommand() *cobra.Command {
	j := new(httpJob)
	cmd := &cobra.Command{
		Use:     "http --listen unix:PATH|HOST:PORT",
		GroupID: groupGateways,
		Short:   "Serve files, locks and events over HTTP",
		Long: `Serve the cell over HTTP, to programs that have no Chubby library. Every caller acts as the principal that
started this command. GET /v1/openapi.json describes the requests.

A local socket (pipe:NAME on Windows) is for this user alone. A TCP port needs --token-file, and unless it is
on loopback, --tls-cert and --tls-key too.

When it is told to stop, it first keeps each lock for as long as its holder was promised. A second signal ends
it at once, and leaves those locks to the lease.`,
		Example: `  chubby http --listen unix:/tmp/chubby.sock &
  curl --unix-socket /tmp/chubby.sock http://localhost/v1/files/app/config
  chubby http --listen 127.0.0.1:8500 --token-file token`,
		Args: arguments(0, 0),
		RunE: j.run,
	}
	flags := cmd.Flags()
	flags.Func("listen", "the `ADDRESS` to serve: unix:PATH, pipe:NAME or HOST:PORT", setNotEmpty(&j.listen))
	flags.Func("token-file", "a `FILE` with the bearer token that every request must have", setNotEmpty(&j.tokenFile))
	flags.Func("tls-cert", "serve HTTPS with the certificate chain in this PEM `FILE`", setNotEmpty(&j.certFile))
	flags.Func("tls-key", "the PEM `FILE` with that certificate's key", setNotEmpty(&j.keyFile))
	leaseFlag(cmd, &j.lease, "the longest promise to a holder, and how long locks outlast the gateway's death")
	return jsonFlag(cmd)
}

func (j *httpJob) guard() (guard web.Guard, err error) {
	guard.LocalSocket = local.IsAddress(j.listen)
	host, _, notTCP := net.SplitHostPort(j.listen)
	switch {
	case !guard.LocalSocket && notTCP != nil:
		return guard, usagef("give --listen a socket or a port, as in unix:/tmp/chubby.sock or 127.0.0.1:8500")
	case (j.certFile == "") != (j.keyFile == ""):
		return guard, usagef("--tls-cert and --tls-key go together")
	case !guard.LocalSocket && j.tokenFile == "":
		return guard, usagef("any user of this host can reach a TCP port, so it needs --token-file; `openssl rand -hex 32` makes a token")
	case !guard.LocalSocket && !web.IsLoopback(host) && j.certFile == "":
		return guard, usagef("%s is not on loopback, so it needs --tls-cert and --tls-key", j.listen)
	}
	if j.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(j.certFile, j.keyFile)
		if err != nil {
			return guard, usagef("cannot use --tls-cert and --tls-key: %v", err)
		}
		guard.Certificate = &certificate
	}
	if j.tokenFile != "" {
		guard.Token, err = web.ReadToken(j.tokenFile)
	}
	return guard, err
}

func (j *httpJob) open(ctx context.Context, guard web.Guard) (l net.Listener, address string, err error) {
	if guard.LocalSocket {
		l, err = local.Listen(j.listen, "")
		return l, j.listen, err
	}
	if l, err = web.ListenTCP(ctx, j.listen); err != nil {
		return nil, "", err
	}
	if guard.Certificate != nil {
		return l, "https://" + l.Addr().String(), nil
	}
	return l, "http://" + l.Addr().String(), nil
}

func (j *httpJob) run(cmd *cobra.Command, _ []string) error {
	guard, err := j.guard()
	if err = cmp.Or(err, wire.CheckLease(j.lease).Err()); err != nil {
		return err
	}
	options := clientOptions()
	options.Lease = j.lease
	gateway := httpgateway.New(options)
	l, address, err := j.open(cmd.Context(), guard)
	if err != nil {
		return err
	}
	announceServer(cmd, address, "Serving the cell at %s; Ctrl-C stops it.\n")
	return serveUntilSignal(gateway.Connect, func(ctx context.Context) error { return gateway.Serve(ctx, l, guard) })
}

// announceServer prints the address at which a gateway has begun to listen.
func announceServer(cmd *cobra.Command, address, format string) {
	logqueue.Briefly(func() {
		if wantsJSON(cmd) {
			_ = json.NewEncoder(os.Stdout).Encode(map[string]string{"address": address})
		} else {
			fmt.Printf(format, printable(address))
		}
	})
}

// serveUntilSignal runs a gateway, which may start before its cell. It stops it at a signal, or if the first
// connection is refused for good, as with bad credentials. After a second signal it does not wait for it.
func serveUntilSignal(connect, serve func(context.Context) error) error {
	signals := stopSignals()
	defer signal.Stop(signals)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	served, connected := make(chan error, 1), make(chan error, 1)
	go func() { served <- serve(ctx) }()
	go func() {
		_, err := onceReachable(ctx, func() (any, error) { return nil, connect(ctx) })
		connected <- err
	}()
	for refusal := error(nil); ; {
		select {
		case err := <-served:
			return cmp.Or(refusal, err)
		case err := <-connected:
			if err != nil && ctx.Err() == nil {
				refusal = err
				stop()
			}
		case sig := <-signals:
			if ctx.Err() != nil {
				return signalStatus(sig)
			}
			stop()
		}
	}
}
