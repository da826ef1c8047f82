package proctree

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"
)

// startProgram finds a program as execvp would, and has start run it. A script without a #! line goes to /bin/sh.
func startProgram(args []string, start func(path string, args []string) error) error {
	path, err := exec.LookPath(args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return fmt.Errorf("cannot run %s: %w", args[0], errors.Unwrap(err))
	}
	if err = start(path, args); errors.Is(err, unix.ENOEXEC) {
		err = start("/bin/sh", append([]string{"/bin/sh", path}, args[1:]...))
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) {
		err = blameInterpreter(path, err)
	}
	if err != nil {
		return fmt.Errorf("cannot run %s: %w", args[0], err)
	}
	return nil
}

// blameInterpreter explains why a file that is there and executable is said to be missing or forbidden. The kernel
// gives the error of the file's interpreter as if it were the file's own.
func blameInterpreter(path string, err error) error {
	file, openErr := os.Open(path)
	if openErr != nil {
		return err
	}
	defer file.Close()
	head := make([]byte, 256) // as much as the kernel reads
	n, _ := file.Read(head)
	first, _, _ := bytes.Cut(head[:n], []byte("\n"))
	switch line := string(first); {
	case strings.HasPrefix(line, "#!") && strings.HasSuffix(line, "\r"):
		return fmt.Errorf("the interpreter in its #! line: %w; that line ends in a carriage return, so convert the file from CRLF to LF", err)
	case strings.HasPrefix(line, "#!"):
		return fmt.Errorf("the interpreter in its line %q: %w", line, err)
	case errors.Is(err, unix.ENOENT):
		return fmt.Errorf("its dynamic loader: %w; it may be built for another system", err)
	}
	return err
}
