package proctree

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"
)

// prepare finds the program that runs a command, and gives it its command line.
func prepare(command Command) (*exec.Cmd, error) {
	if len(command.Args) == 0 {
		return throughShell("", command.Line), nil
	}
	cmd := exec.Command(command.Args[0], command.Args[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) { // cmd.exe too finds a program in the current folder
		cmd.Err = nil
	}
	cmd.SysProcAttr = new(syscall.SysProcAttr)
	// Abs drops trailing dots and spaces, as Windows does before it looks at the extension.
	path, err := filepath.Abs(cmd.Path)
	if err == nil {
		path, err = exec.LookPath(path) // adds the extension to a path such as .\job
	}
	if err = cmp.Or(cmd.Err, err); err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	if extension := strings.ToLower(filepath.Ext(path)); extension != ".bat" && extension != ".cmd" {
		return cmd, nil
	}
	line, err := batchLine(append([]string{path}, command.Args[1:]...))
	return throughShell(" /v:off", line), err // with /v:on, !NAME! would be replaced
}

func throughShell(switches, line string) *exec.Cmd {
	shell := cmp.Or(os.Getenv("ComSpec"), "cmd.exe")
	cmd := exec.Command(shell)
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: syscall.EscapeArg(shell) + switches + ` /d /s /c "` + line + `"`}
	return cmd
}

// batchLine quotes a batch file's path and arguments for cmd.exe. Windows runs a batch file through
// that shell. With the quoting of an ordinary program, the argument a&b would run the command b.
func batchLine(words []string) (string, error) {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(`\/:.-_+@#$*?`, r)
	}
	quoted := make([]string, len(words))
	for i, word := range words {
		if strings.ContainsAny(word, "\"%\r\n") { // quotes do not protect these
			return "", fmt.Errorf("cmd.exe, which runs batch files, would not keep %q as text; "+
				"pass a value with a double quote, a percent sign or a line break in a variable or a file", word)
		}
		if quoted[i] = word; word == "" || strings.ContainsFunc(word, special) {
			// When the batch file hands the word to a program, a lone backslash would escape the closing quote.
			backslashes := word[len(strings.TrimRight(word, `\`)):]
			quoted[i] = `"` + word + backslashes + `"`
		}
	}
	return strings.Join(quoted, " "), nil
}
