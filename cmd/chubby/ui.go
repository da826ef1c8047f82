package main

import (
	"context"
	"crypto/rand"
	"net"
	"net/url"

	"github.com/spf13/cobra"

	"chubby/gateway/ui"
	"chubby/gateway/web"
)

func init() { register(newUICommand) }

func newUICommand() *cobra.Command {
	var tokenFile string
	cmd := &cobra.Command{
		Use:     "ui",
		GroupID: groupCell,
		Short:   "Serve a live page of the cell, for a browser",
		Long: `Serve a read-only page of the cell's members, locks, files, sessions and history, and print its address.
The address has a secret in it. Whoever has that sees all that this command's principal may see.

It listens only on loopback; reach it from another host with ssh -L. For bookmarks that outlast the
command, give it a port with --listen, and a secret with --token-file.`,
		Example: `  chubby ui
  chubby ui --listen 127.0.0.1:8700 --token-file ~/.chubby-ui-token`,
		Args: arguments(0, 0),
	}
	listen := cmd.Flags().String("listen", "127.0.0.1:0", "the loopback `ADDRESS` to serve; port 0 takes any that is free")
	cmd.Flags().Func("token-file", "a `FILE` with the secret, in place of a new one", setNotEmpty(&tokenFile))
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if host, _, err := net.SplitHostPort(*listen); err != nil || !web.IsLoopback(host) {
			return usagef("--listen takes a port on loopback, such as 127.0.0.1:8700; reach it from another host with ssh -L")
		}
		token := rand.Text()
		if tokenFile != "" {
			if token, err = web.ReadToken(tokenFile); err != nil {
				return err
			}
		}
		l, err := web.ListenTCP(cmd.Context(), *listen)
		if err != nil {
			return err
		}
		// A browser keeps a fragment to itself. A cookie would go to every other port of the host.
		announceServer(cmd, "http://"+l.Addr().String()+"/#key="+url.QueryEscape(token), "Open this address in a browser; Ctrl-C stops the page.\n\n  %s\n\n")
		server := ui.New(clientOptions())
		return serveUntilSignal(server.Connect, func(ctx context.Context) error { return server.Serve(ctx, l, token) })
	}
	return jsonFlag(cmd)
}
