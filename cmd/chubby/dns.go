package main

import (
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"chubby/client"
	"chubby/gateway/dns"
	"chubby/internal/hostport"
)

func init() { register(newDNSCommand) }

const defaultDNSPort = "8600"

func newDNSCommand() *cobra.Command {
	var options dns.Options
	var listen string
	cmd := &cobra.Command{
		Use:     "dns",
		GroupID: groupGateways,
		Short:   "Answer DNS queries for servers and primaries",
		Long: `Answer DNS queries over UDP and TCP, until told to stop. With the defaults:

  web.chubby          A, AAAA and SRV for the files in /services/web that hold HOST[:PORT]
  _web._tcp.chubby    the same SRV records
  a.web.chubby        the one file /services/web/a
  primary.db.chubby   where there is no such file, the note of whoever holds the lock /services/db/primary

Through an outage, files keep their last answers. A lock's holder is named only if the cell has confirmed
it within the last second. Whoever can reach the port can read all these names.`,
		Example: `  chubby dns &
  chubby register /services/web/a 10.0.0.7:80 &
  dig @127.0.0.1 -p 8600 web.chubby SRV`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			events := newJournal(cmd, options.Root)
			defer events.Flush()
			options.Report = events.report
			gateway, err := dns.New(options)
			if err != nil {
				return err
			}
			listener, err := listenForDNS(strings.TrimSpace(listen))
			if err != nil {
				return err
			}
			return stoppedCleanly(withClient(clientOptions(), func(ctx context.Context, c *client.Client) error {
				return gateway.Serve(ctx, c, listener)
			}))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&listen, "listen", "127.0.0.1:"+defaultDNSPort, "the `HOST:PORT` for both UDP and TCP")
	flags.StringVar(&options.Root, "root", "/services", "the `PATH` of the directory to serve")
	flags.StringVar(&options.Domain, "domain", "chubby", "that directory's `NAME` in DNS")
	durationFlag(cmd, &options.TTL, "ttl", 0, "how long resolvers may cache files' answers and missing names (default 0); never a lock's holder")
	return jsonFlag(cmd)
}

func listenForDNS(address string) (*dns.Listener, error) {
	host, port := hostport.Split(address, defaultDNSPort)
	_, isPort := hostport.ParsePort(port)
	_, hostIsNumber := hostport.ParsePort(host) // as in --listen 53
	if address == "" || !isPort || hostIsNumber {
		return nil, usagef("bad --listen %q: write HOST:PORT, as in 127.0.0.1:%s", address, defaultDNSPort)
	}
	listener, err := dns.Listen(net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("cannot listen; choose another address with --listen: %w", err)
	}
	return listener, nil
}
