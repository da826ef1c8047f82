package conformance

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"chubby/internal/testkit/driver"
	"chubby/tests/cell"
)

const scriptPath = "testdata/script.txt"

var (
	wordPattern   = regexp.MustCompile(`(?:"(?:[^"\\]|\\.)*"|\S)+`)
	quotedPattern = regexp.MustCompile(`^(".*")(?:\*(\d+))?$`)
	fieldPattern  = regexp.MustCompile(`^(\w+)([=>])(.*)$`)
)

// line is one statement of the script, as it applies to one language.
type line struct {
	where      string   // its place and text, for messages
	until      bool     // repeat the call until it gives the result
	background bool     // do not wait for the result
	name       string   // for the object that it opens
	call, want []string // words
}

// readScript returns the lines that apply to a language.
func readScript(t *testing.T, language string) (lines []line) {
	script, err := os.ReadFile(scriptPath)
	cell.OK(t, err)
	for i, text := range strings.Split(string(script), "\n") {
		words := wordPattern.FindAllString(text, -1)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		if words = wordsFor(t, language, words); words != nil {
			l := parseLine(t, language, words)
			l.where = fmt.Sprintf("%s:%d: %s", scriptPath, i+1, strings.Join(words, " "))
			lines = append(lines, l)
		}
	}
	return lines
}

func parseLine(t *testing.T, language string, words []string) (l line) {
	if l.until = words[0] == "until"; l.until {
		words = words[1:]
	}
	if len(words) > 2 && words[1] == "=" {
		l.name, words = words[0], words[2:]
	}
	if l.background = words[len(words)-1] == "&"; l.background {
		words = words[:len(words)-1]
	}
	parts := split(words, "->")
	l.call = parts[0]
	if len(parts) > 1 {
		for _, result := range split(parts[1], "|") {
			if want := wordsFor(t, language, result); want != nil {
				l.want = want
			}
		}
	}
	return l
}

// wordsFor drops a label such as "c,python:", and returns nil if that leaves the language out.
func wordsFor(t *testing.T, language string, words []string) []string {
	label, labelled := strings.CutSuffix(words[0], ":")
	if !labelled {
		return words
	}
	names := strings.Split(label, ",")
	for _, name := range names {
		cell.Expect(t, slices.Contains(languages, name), "%q names no language in %q", name, words)
	}
	if slices.Contains(names, language) {
		return words[1:]
	}
	return nil
}

func split(words []string, separator string) [][]string {
	i := slices.Index(words, separator)
	if i < 0 {
		return [][]string{words}
	}
	return append([][]string{words[:i]}, split(words[i+1:], separator)...)
}

// evaluate returns the bytes that a value stands for.
func (r *runner) evaluate(value string) string {
	quoted := quotedPattern.FindStringSubmatch(value)
	if quoted == nil {
		return os.Expand(value, func(name string) string {
			r.require(r.variables[name] != "", "$%s is not set", name)
			return r.variables[name]
		})
	}
	text, err := strconv.Unquote(quoted[1])
	r.require(err == nil, "%s is badly quoted", value)
	times, _ := strconv.Atoi(quoted[2]) // absent for once
	return strings.Repeat(text, max(times, 1))
}

// mismatch says how a reply differs from the wanted result, and sets the variables that it names.
func (r *runner) mismatch(got driver.Reply, want []string) string {
	r.require(len(want) > 0, "the line needs a result")
	if status := strings.ToLower(got.Status.String()); status != want[0] {
		return fmt.Sprintf("the status is %s (%s), want %s", status, got.Text("detail"), want[0])
	}
	for _, word := range want[1:] {
		field := fieldPattern.FindStringSubmatch(word)
		r.require(field != nil, "%s is no field", word)
		key, relation, value := field[1], field[2], field[3]
		result := strings.Join(got.All(key), ",")
		if name, capture := strings.CutPrefix(value, "?"); capture {
			r.variables[name] = result
		} else if value = r.evaluate(value); !holds(result, relation, value) {
			return fmt.Sprintf("%s is %.200q, want %s%.200q", key, result, relation, value)
		}
	}
	return ""
}

func holds(got, relation, want string) bool {
	if relation == "=" {
		return got == want
	}
	a, errA := strconv.ParseUint(got, 10, 64)
	b, errB := strconv.ParseUint(want, 10, 64)
	return errA == nil && errB == nil && a > b
}
