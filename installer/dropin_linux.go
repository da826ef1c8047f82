package installer

import (
	"os"
	"path/filepath"
	"regexp"

	"chubby/internal/fsutil"
)

const (
	dropInFile   = unitFile + ".d/10-host.conf" // sorts before what `systemctl edit` writes
	rescueName   = serviceName + "-rescue"
	rescueFolder = "var/lib/" + rescueName
)

// writeDropIn writes the settings that cannot be in the unit. The unit is written once, at installation, so it
// lacks what a later release has added, and what depends on the host as it is now.
func (s *systemd) writeDropIn() error {
	text := "# Written by `chubby service` before it starts the member. To override it, use `systemctl edit chubby`.\n" +
		"[Service]\n" +
		"# A replica saves its state here if its data folder is deleted, which it cannot make again.\n" +
		"StateDirectory=" + rescueName + "\nStateDirectoryMode=0700\n"
	if group := s.procGroup(); group != "" {
		text += "# Only this group sees other users' processes in /proc, as the daemon must.\nSupplementaryGroups=" + group + "\n"
	}
	path := s.path(dropInFile)
	if old, _ := os.ReadFile(path); string(old) == text {
		return nil
	}
	return inTurn(
		func() error { return makeFolders(filepath.Dir(path), new(undo)) },
		func() error { return fsutil.WritePublicFile(path, []byte(text)) },
		func() error { return s.do("systemctl", "daemon-reload") },
	)
}

// procGroup returns the number of the group that /proc's option hidepid exempts, or "". From systemd 247
// and Linux 5.8 on, the unit gets a /proc of its own that hides nothing. Before that it needs this group.
func (s *systemd) procGroup() string {
	mounts, _ := os.ReadFile(s.path("proc/self/mounts"))
	found := regexp.MustCompile(`(?m)^\S+ /proc proc \S*\bgid=(\d+),hidepid=`).FindSubmatch(mounts)
	if found == nil || s.do("getent", "group", string(found[1])) != nil { // systemd starts no unit with an unknown group
		return ""
	}
	return string(found[1])
}

// removeDropIn keeps the operator's own drop-ins, and any state that was rescued.
func (s *systemd) removeDropIn() error {
	err := os.RemoveAll(s.path(dropInFile))
	_ = os.Remove(filepath.Dir(s.path(dropInFile))) // these two fail unless the folder is empty
	_ = os.Remove(s.path(rescueFolder))
	return err
}
