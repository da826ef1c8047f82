package access

import (
	"os"
	"testing"

	"chubby/client"
	"chubby/internal/local"
	"chubby/internal/wire"
	"chubby/tests/cell"
)

// claiming is a Hello that says for itself what only a relay may.
func claiming() *wire.Hello {
	hello := cell.NewHello()
	hello.Peer = &wire.Peer{User: "boss", Pid: 1, Privileged: true, Witnessed: true}
	return hello
}

func TestClientCannotChooseItsIdentity(t *testing.T) {
	t.Parallel()
	c, me := cell.Start(t, withAgent), userName(t)
	credentials := c.Issue("app", false)
	for address, want := range map[string]string{c.Member("r1").Address: "app", c.Member("r1").Socket: me + "@r1", c.Member("a1").Socket: me + "@a1"} {
		raw := cell.DialRaw(t, address, credentials)
		welcome := raw.Attach(claiming())
		cell.Expect(t, welcome.Principal == want && !welcome.Witnessed, "at %s the welcome is %v, want %s", address, welcome, want)
		if want != me+"@r1" {
			result := raw.Call(&wire.Command{Seq: 1, Op: &wire.Command_RevokeCredential{RevokeCredential: &wire.Revoke{Name: "admin"}}})
			cell.Fails(t, result.Error.Err(), client.ErrPermissionDenied)
		}
		result := raw.Call(&wire.Command{Seq: 2, Op: &wire.Command_OpenSession{OpenSession: &wire.OpenSession{Principal: "boss", Admin: true}}})
		cell.Expect(t, result.Error != nil, "at %s a client gave one of the master's commands", address)
		cell.Expect(t, endsUnwelcomed(raw, claiming()), "at %s a second Hello was welcomed", address)
	}
}

// endsUnwelcomed sends further Hellos, and waits for the connection to end.
func endsUnwelcomed(raw *cell.Raw, hello *wire.Hello) bool {
	for _, stream := range []uint32{0, 0, 1} {
		raw.Send(stream, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: hello}})
	}
	return raw.Await(func(m *wire.ServerMessage) bool { return m.GetWelcome() != nil }) == nil
}

func TestClientCannotReportADeathOrResumeAnothersSession(t *testing.T) {
	t.Parallel()
	c := cell.Start(t, withAgent)
	admin, credentials := c.Connect(long), c.Issue("app", false)
	for _, host := range c.Members {
		hello := cell.NewHello()
		hello.Witness, hello.Pid, hello.PidNamespace = true, uint32(os.Getpid()), local.PIDNamespace()
		holder := cell.DialRaw(t, host.Socket, "")
		welcome := holder.Attach(hello)
		cell.Expect(t, welcome.Witnessed, "the session on %s is not witnessed", host.Name)
		cell.OK(t, holder.Call(&wire.Command{Seq: 1, Op: &wire.Command_Acquire{Acquire: &wire.Acquire{Path: "/" + host.Name}}}).Error.Err())

		// All that the report says is right, but for who says it.
		death := claiming()
		death.Death = &wire.Death{Session: welcome.Session, Key: hello.Key, Pid: hello.Pid}
		for _, address := range []string{host.Socket, c.Member("r1").Address} {
			cell.Fails(t, cell.DialRaw(t, address, credentials).Hello(death).GetRefusal().Err(), client.ErrPermissionDenied)
			second := cell.DialRaw(t, address, credentials)
			second.Attach(cell.NewHello())
			cell.Expect(t, endsUnwelcomed(second, death), "a second Hello was welcomed")
			refused := cell.DialRaw(t, address, credentials)
			refused.Send(0, &wire.ClientMessage{Body: &wire.ClientMessage_Hello{Hello: &wire.Hello{Version: wire.Version + 1}}})
			cell.Expect(t, endsUnwelcomed(refused, death), "a Hello after a refusal was welcomed")

			resume := cell.NewHello()
			if resume.Session = welcome.Session; address != host.Socket {
				resume.Key = hello.Key
			}
			cell.Fails(t, cell.DialRaw(t, address, credentials).Hello(resume).GetRefusal().Err(), client.ErrSessionExpired)
		}
		cell.Fails(t, errorOf(admin.Lock(cell.Context(t), "/"+host.Name, client.LockOptions{Try: true})), client.ErrLockBusy)
	}
}
