package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"chubby/daemon/config"
	"chubby/daemon/datadir"
	"chubby/daemon/discovery"
	"chubby/daemon/provision"
	"chubby/internal/local"
	"chubby/internal/wait"
	"chubby/internal/wire"
)

const (
	// reminderInterval is how often a host says again what it waits for.
	reminderInterval = time.Minute
	acceptPause      = 50 * time.Millisecond
)

// openFolder takes the data folder, which may be empty if the settings have a secret.
func openFolder(dir string, settings config.Settings) (*datadir.Folder, error) {
	if settings.SecretFile == "" {
		return datadir.Open(dir)
	}
	return datadir.OpenOrCreate(dir)
}

// awaitMember returns once the folder has a member, or ctx has ended. While it waits for other hosts, it says
// what for, in the log and to `chubby status`. That counts as ready: a tool may install one host at a time.
func awaitMember(ctx context.Context, folder *datadir.Folder, settings config.Settings, log *slog.Logger, ready func()) error {
	if settings.SecretFile == "" || datadir.Prepared(folder.Path()) {
		return nil
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var reason atomic.Pointer[string]
	reason.Store(new("the seeds to answer"))
	folder.Restrict(settings)
	closeSocket, err := openAfterLookUp(fail, func(ctx context.Context) (string, error) {
		return awaitGroup(ctx, string(settings.SocketGroup), log)
	}, func(group string) (func(), error) {
		listener, err := local.Listen(settings.SocketAddress(folder.Path()), group)
		if err != nil {
			return nil, err
		}
		go holdClients(ctx, listener, &reason)
		return func() { listener.Close() }, nil
	})
	defer closeSocket()
	if err != nil {
		return err
	}
	var said time.Time
	waiting := func(what string) {
		if old := reason.Swap(&what); *old != what || time.Since(said) > reminderInterval {
			log.Info("this host is in no cell yet", "waiting_for", what)
			said = time.Now()
		}
		if ready != nil {
			ready()
		}
	}
	listen, err := awaitListenAddress(ctx, settings.ListenAddress(), log, "it cannot listen")
	for again := err == nil; again; again = errors.Is(err, provision.ErrChanged) {
		err = provision.BySecret(ctx, folder, settings, listen, log, waiting)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// holdClients tells `chubby status` what the host waits for. Other clients wait as they do for a master, until
// ctx ends, and then connect again.
func holdClients(ctx context.Context, listener net.Listener, reason *atomic.Pointer[string]) {
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			wait.Sleep(ctx, acceptPause)
			continue
		}
		go func() {
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			discovery.Redirect(conn, &discovery.MasterView{}, func() *wire.Status { return &wire.Status{WaitingFor: *reason.Load()} })
		}()
	}
}
