package local

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// The program is static, so it cannot load the modules that reach LDAP or SSSD. It reads the host's
// own files, which needs no waiting, and asks getent about the rest.

// The columns that passwd and group have in common.
const (
	nameColumn   = 0
	numberColumn = 2
)

// findEntry returns the columns of the first line that has key in a column, or nil.
func findEntry(database io.Reader, column int, key string) ([]string, error) {
	lines := bufio.NewScanner(database)
	lines.Buffer(nil, 16<<20) // a group's line lists all of its users
	for lines.Scan() {
		entry := strings.SplitN(strings.TrimSpace(lines.Text()), ":", numberColumn+2)
		// + and - begin references to NIS, and # a comment.
		if len(entry) > numberColumn && strings.IndexAny(entry[nameColumn], "+-#") != 0 && (key == "" || entry[column] == key) {
			return entry, nil
		}
	}
	return nil, lines.Err()
}

func findInFile(path string, column int, key string) ([]string, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return findEntry(file, column, key)
}

// getent returns nil if there is no such entry. A host without the program has no directory either.
func getent(ctx context.Context, database, key string) ([]string, error) {
	const notFound = 2
	cmd := exec.CommandContext(ctx, "getent", database, key)
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	switch {
	case err == nil:
		return findEntry(bytes.NewReader(out), nameColumn, "")
	case errors.Is(err, exec.ErrNotFound) || cmd.ProcessState.ExitCode() == notFound:
		return nil, nil
	case ctx.Err() != nil:
		err = fmt.Errorf("no answer within %v", lookUpTimeout)
	}
	return nil, fmt.Errorf("%w (getent %s %s: %w)", ErrDirectory, database, key, err)
}

func lookUpUser(ctx context.Context, uid string) (string, error) {
	entry, err := getent(ctx, "passwd", uid)
	if entry == nil || entry[numberColumn] != uid {
		return "", err
	}
	return entry[nameColumn], nil
}

// LookUpGroup returns a group in the form that Listen takes without waiting, which here is its
// number. After ErrDirectory it is worth calling again.
func LookUpGroup(ctx context.Context, group string) (string, error) {
	if _, err := strconv.ParseUint(group, 10, 32); err == nil || group == "" {
		return group, nil
	}
	entry, err := findInFile("/etc/group", nameColumn, group)
	if entry == nil && err == nil {
		ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
		defer cancel()
		entry, err = getent(ctx, "group", group)
	}
	switch {
	case err != nil:
		return "", err
	case entry == nil:
		return "", fmt.Errorf("the socket's group must exist, and `getent group` does not know %q", group)
	}
	return entry[numberColumn], nil
}
