package installer

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"chubby/internal/wire"
)

// idOf looks the service's name up in "passwd" or "group", wherever the host keeps those.
func (s *systemd) idOf(database string) (int, error) {
	entry, err := s.run("getent", database, serviceName)
	if fields := strings.Split(entry, ":"); len(fields) > 2 {
		return strconv.Atoi(fields[2])
	}
	return 0, fmt.Errorf("%s has no %s entry: %w", serviceName, database, cmp.Or(err, fs.ErrNotExist))
}

func (s *systemd) account() (uid, gid int, err error) {
	if uid, err = s.idOf("passwd"); err == nil {
		gid, err = s.idOf("group")
	}
	return uid, gid, err
}

func (s *systemd) addAccount(u *undo) error {
	if _, missing := s.idOf("group"); missing != nil {
		if err := s.do("groupadd", "--system", serviceName); err != nil {
			return err
		}
		u.add(func() error { return s.do("groupdel", serviceName) })
	}
	if _, missing := s.idOf("passwd"); missing == nil {
		return nil
	}
	err := s.do("useradd", "--system", "--gid", serviceName, "--comment", description,
		"--no-create-home", "--home-dir", "/nonexistent", "--shell", "/usr/sbin/nologin", serviceName)
	if err == nil {
		u.add(s.removeUser)
	}
	return err
}

// removeUser undoes the adding of the user. On some hosts userdel also removes the group, which may have been
// there before, so that is put back.
func (s *systemd) removeUser() error {
	gid, err := s.idOf("group")
	if err := cmp.Or(err, s.do("userdel", serviceName)); err != nil {
		return err
	}
	if _, missing := s.idOf("group"); missing != nil {
		return s.do("groupadd", "--gid", strconv.Itoa(gid), serviceName)
	}
	return nil
}

// check tries whether the service's user can run the program and enter the data folder. That may not exist
// yet, so it uses the nearest folder above that does.
func (s *systemd) check(target Service) error {
	uid, gid, err := s.account()
	if err := cmp.Or(err, checkPath(target.Executable), checkPath(target.DataDir)); err != nil {
		return err
	}
	trial := exec.Command(target.Executable, "version")
	trial.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	for trial.Dir = filepath.Dir(target.DataDir); !isFolder(trial.Dir); {
		trial.Dir = filepath.Dir(trial.Dir)
	}
	if err := trial.Run(); err != nil {
		return wire.Errorf(wire.Code_INVALID_ARGUMENT, "the user %s cannot run %s, or cannot enter %s (%v); "+
			"put the program in /usr/local/bin, and the data under a folder that is open to all users", serviceName, target.Executable, trial.Dir, err)
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// own gives the folder and all in it to the service's user. This runs as root in a folder that the service can
// write to, so it must never follow a link out of it.
func (s *systemd) own(dir string, u *undo) error {
	uid, gid, err := s.account()
	if err != nil {
		return err
	}
	return inRoot(dir, func(root *os.Root) error {
		top, err := root.Stat(".")
		if err != nil {
			return err
		}
		if top.Mode().Perm() != 0o700 {
			u.add(func() error { return os.Chmod(dir, top.Mode()) })
			if err := os.Chmod(dir, 0o700); err != nil {
				return err
			}
		}
		return fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
			if err = cmp.Or(err, chown(root, name, uid, gid, u)); os.IsNotExist(err) {
				return nil // a running daemon has removed it
			}
			return err
		})
	})
}

func chown(root *os.Root, name string, uid, gid int, u *undo) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	was := info.Sys().(*syscall.Stat_t)
	if int(was.Uid) == uid && int(was.Gid) == gid {
		return nil
	}
	u.add(func() error {
		return inRoot(root.Name(), func(root *os.Root) error { return root.Lchown(name, int(was.Uid), int(was.Gid)) })
	})
	return root.Lchown(name, uid, gid)
}

func inRoot(dir string, use func(*os.Root) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}
