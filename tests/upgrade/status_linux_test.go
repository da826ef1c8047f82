//go:build upgrade

package upgrade

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"chubby/client"
	"chubby/tests/cell"
)

// unknown stands for a version that a status cannot give.
const unknown = "-"

// versions is what a status says: the cell's version under theCell, and each member's under its name.
type versions map[string]string

const theCell = "the cell"

var (
	cellVersionLine = regexp.MustCompile(`(?m)^The cell's version is (\d+)\.`)
	memberRow       = regexp.MustCompile(`(?m)^([ra]\d+) .* (\S+) *$`)
	awaitedReplicas = regexp.MustCompile(`upgraded and running: (.*)\.`)
	outdatedInError = regexp.MustCompile(`needs cell version 2; upgrade Chubby on ([\w, ]+)`)
)

// knowsVersions reports whether a status that is asked through a member can have the members' versions.
// The release knows nothing of them, so that takes the current build there or on the master.
func (c *mixedCell) knowsVersions(via *cell.Member) bool {
	return buildOf(via) == current || buildOf(c.Master()) == current
}

// outdated names the replicas that run the release.
func (c *mixedCell) outdated() (names []string) {
	for _, m := range c.replicas() {
		if buildOf(m) == released {
			names = append(names, m.Name)
		}
	}
	return names
}

// checkStatus asks through every member, in text and in JSON. It waits, since versions spread by gossip.
func (c *mixedCell) checkStatus(cellVersion uint32) {
	c.t.Helper()
	for _, via := range c.Running() {
		eventually(c.t, "the status through "+via.Name, func() error {
			want, known := versions{theCell: fmt.Sprint(cellVersion)}, c.knowsVersions(via)
			for _, m := range c.Members {
				if want[m.Name] = unknown; known {
					want[m.Name] = fmt.Sprint(buildOf(m).version())
				}
			}
			tool := current.on(via.Tool)
			text, encoded := tool.Run("status").Stdout, tool.Run("status", "--json").Stdout
			if !maps.Equal(versionsInText(text), want) || !maps.Equal(versionsInJSON(encoded), want) || !c.namesOutdated(awaitedReplicas, text, known) {
				return fmt.Errorf("want %v with %v to upgrade, and got\n%s%s", want, c.outdated(), text, encoded)
			}
			return nil
		})
	}
}

func versionsInText(text string) versions {
	found := versions{}
	if line := cellVersionLine.FindStringSubmatch(text); line != nil {
		found[theCell] = line[1]
	}
	for _, row := range memberRow.FindAllStringSubmatch(text, -1) {
		found[row[1]] = row[2]
	}
	return found
}

func versionsInJSON(text string) versions {
	var status struct {
		Version int
		Members []struct {
			Name    string
			Version *int
		}
	}
	_ = json.Unmarshal([]byte(text), &status) // what cannot be read has no versions
	found := versions{theCell: fmt.Sprint(status.Version)}
	for _, m := range status.Members {
		if found[m.Name] = unknown; m.Version != nil {
			found[m.Name] = fmt.Sprint(*m.Version)
		}
	}
	return found
}

// namesOutdated reports whether a list in the text has every replica that runs the release, and, if the
// versions can be known, no other.
func (c *mixedCell) namesOutdated(list *regexp.Regexp, text string, known bool) bool {
	var named []string
	if match := list.FindStringSubmatch(text); match != nil {
		named = strings.Split(match[1], ", ")
	}
	if !known {
		named = slices.DeleteFunc(named, func(name string) bool {
			return slices.Contains(c.replicas(), c.Member(name)) && buildOf(c.Member(name)) == current
		})
	}
	return slices.Equal(named, c.outdated())
}

// checkNewCallsAreRefused makes the calls of version 2 over the network and through each replica.
func (c *mixedCell) checkNewCallsAreRefused() {
	c.t.Helper()
	// Over the network any replica may give the status, one that runs the release too.
	c.checkRefusals(c.Tool, c.Connect(client.Options{}), buildOf(c.Master()) == current)
	for _, via := range c.replicas() {
		c.checkRefusals(via.Tool, via.Connect(client.Options{}), c.knowsVersions(via))
	}
}

func (c *mixedCell) checkRefusals(tool *cell.Tool, s *client.Session, known bool) {
	t, ctx := c.t, cell.Context(c.t)
	t.Helper()
	defer s.Close()
	wantNames := func(message string) {
		t.Helper()
		cell.Expect(t, c.namesOutdated(outdatedInError, message, known), "%v are to be upgraded, and the error is: %s", c.outdated(), message)
	}

	file := filepath.Join(c.TempDir(), "credentials")
	for _, args := range [][]string{{"verify"}, {"credentials", "issue", "early", "--address", "localhost", "-o", file}} {
		result := current.on(tool).Run(args...)
		cell.Expect(t, result.Code == 64, "%q gives %+v", args, result)
		wantNames(result.Stderr)
	}
	_, err := os.Stat(file)
	cell.Fails(t, err, os.ErrNotExist)

	hold := cell.Lock(t, s, "/refused", client.LockOptions{})
	_, verifyErr := s.Verify(ctx)
	_, issueErr := s.IssueCredentials(ctx, "early", false, "localhost")
	for _, err := range []error{verifyErr, issueErr} {
		cell.Fails(t, err, client.ErrInvalidArgument)
		wantNames(err.Error())
	}
	cell.Stands(t, s, hold)
	cell.OK(t, hold.Release(ctx))
	credentials, err := s.Credentials(ctx)
	cell.OK(t, err)
	issued := slices.ContainsFunc(credentials, func(c client.Credential) bool { return c.Name == "early" })
	cell.Expect(t, len(credentials) > 0 && !issued, "after the refusals, the credentials are %+v", credentials)
}

// checkNewCallsWork also has the released command use the credentials that name one address.
func (c *mixedCell) checkNewCallsWork() {
	c.t.Helper()
	file, address := filepath.Join(c.TempDir(), "credentials"), c.Followers()[0].Address
	current.on(c.Tool).MustRun("credentials", "issue", "late", "--address", address, "-o", file)
	c.MustRun("put", "--credentials", file, "/late", "admitted")
}
