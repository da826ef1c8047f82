package command

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

func (s *shell) as(name string) *cell.Tool {
	return s.cell.With("CHUBBY_CREDENTIALS=" + s.cell.Issue(name, false))
}

func (s *shell) rulePaths() string {
	var paths []any
	for _, rule := range parse[[]object](s.t, s.MustRun("acl", "--all", "--json")) {
		paths = append(paths, rule["path"])
	}
	return fmt.Sprint(paths)
}

func TestRuleCoversWhatIsThereAndOutlastsIt(t *testing.T) {
	s := newShell(t)
	pay, web := s.as("pay"), s.as("web")
	pay.MustRun("put", "/pay/key", "one")
	same(t, s.Run("acl", "/pay", "--read", "pay", "--write", "pay", "--admin", "pay"), cell.Result{})
	expect(t, web.Run("cat", "/pay/key"), 77, "/pay/key")
	pay.MustRun("rm", "-r", "/pay")
	expect(t, web.Run("lock", "/pay/primary", "true"), 77, "/pay/primary")
	pay.MustRun("put", "/pay/key", "two")
	expect(t, web.Run("cat", "/pay/key"), 77, "/pay/key")
	expect(t, web.Run("rm", "-r", "/pay"), 77, "/pay")
	same(t, parse[object](t, pay.MustRun("acl", "--json", "/pay/no/such"))["path"], any("/pay"))
	contains(t, web.MustRun("acl", "--all"), "/pay  ?")

	expect(t, web.Run("acl", "/pay", "--clear"), 77, "admin")
	pay.MustRun("acl", "/pay", "--clear")
	same(t, web.MustRun("cat", "/pay/key"), "two")
	expect(t, s.Run("acl", "/pay", "--clear"), 0, "no rule of its own")
	expect(t, s.Run("acl", "/", "--clear"), 64, "root")
	expect(t, s.Run("acl", "/pay", "--clear", "--read", "a"), 64, "--clear")
	expect(t, s.Run("acl", "--all", "--read", "a"), 64, "--all")
}

func TestRulesOfASubtree(t *testing.T) {
	s := newShell(t)
	web := s.as("web")
	s.MustRun("put", "/sec/d/f", "v")
	s.MustRun("acl", "/sec/d", "--write", "web")
	expect(t, s.Run("acl", "/sec/a", "--write", "web"), 0, "nothing is at /sec/a yet")
	expect(t, s.Run("acl", "/sec", "--read", "adm"), 0, "2 rules below /sec")
	same(t, web.MustRun("cat", "/sec/d/f"), "v")
	expect(t, s.Run("acl", "-R", "/sec"), 64, "--read")
	same(t, s.Run("acl", "-R", "/sec", "--read", "web", "--admin", "web"), cell.Result{})
	s.MustRun("acl", "/sec/a", "--read", "", "--admin", "")

	// It goes on past a rule that is refused, and below those that shut it out.
	expect(t, web.Run("acl", "-R", "/sec", "--read", "adm"), 77, "/sec/a")
	expect(t, web.Run("cat", "/sec/d/f"), 77, "/sec/d/f")
	web.MustRun("put", "/sec/z", "the write list stays")
	same(t, s.rulePaths(), "[/ /sec /sec/a /sec/d]")
	s.MustRun("acl", "-R", "/", "--clear")
	same(t, s.rulePaths(), "[/]")
}

func TestQuotaAndDu(t *testing.T) {
	s := newShell(t)
	pay, kilobyte := s.as("pay"), strings.Repeat("x", 1000)
	s.MustRun("acl", "/teams/pay", "--admin", "pay")
	s.MustRun("quota", "/teams/pay", " 2KiB\r\n")
	pay.MustRun("put", "/teams/pay/f", kilobyte)
	expect(t, pay.Run("put", "/teams/pay/g", kilobyte), 64, `"/teams/pay" to 2517 bytes, past its quota of 2048`)
	pay.MustRun("put", "/teams/web/g", kilobyte)
	expect(t, pay.Run("quota", "/teams/pay", "none"), 77, "admin")
	contains(t, pay.MustRun("quota", "/teams/pay/f"), "2.0 KiB")

	du := parse[[]object](t, s.MustRun("du", "--json", "/teams"))
	same(t, fmt.Sprint(du[0]), "map[bytes:1388 nodes:2 path:/teams/pay quota:2048]")
	same(t, du[2]["nodes"], any(json.Number("5")))
	expect(t, s.Run("quota", "/teams/pay", "1KiB"), 0, "cannot grow")
	for _, bad := range []string{"0", "", "lots"} {
		expect(t, s.Run("quota", "/teams/pay", bad), 64, "100MiB")
	}
	s.MustRun("quota", "/teams/pay", "none")
	pay.MustRun("put", "/teams/pay/g", kilobyte)
}

func TestWhoami(t *testing.T) {
	s := newShell(t)
	same(t, s.as("web").Run("whoami"), cell.Result{Stdout: "web\n"})
	same(t, fmt.Sprint(parse[object](t, s.MustRun("whoami", "--json"))), "map[admin:true principal:"+s.Connect(client.Options{}).Principal()+"]")
}

func TestRemovingAMemberNamesTheRulesThatMentionIt(t *testing.T) {
	s := newShell(t)
	agent := s.cell.AddAgent()
	s.MustRun("acl", "/one", "--write", "deploy@"+agent.Name)
	s.MustRun("acl", "/two", "--admin", "*@"+agent.Name)
	s.MustRun("acl", "/unrelated", "--read", agent.Name+",x@"+agent.Name+"0")
	expect(t, s.Run("members", "remove", agent.Name), 0, ": /one, /two;")
}
