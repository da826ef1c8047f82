package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// jsonFlag gives a command the --json flag that show obeys.
func jsonFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}

func wantsJSON(cmd *cobra.Command) bool {
	wanted, _ := cmd.Flags().GetBool("json")
	return wanted
}

// show prints value as JSON under --json, and otherwise the table that fill writes.
func show(cmd *cobra.Command, value any, fill func(*table)) error {
	if wantsJSON(cmd) {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	out := bufio.NewWriter(os.Stdout)
	t := &table{columns: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	fill(t)
	if err := t.columns.Flush(); err != nil {
		return err
	}
	return out.Flush()
}

// table aligns rows in columns.
type table struct {
	columns *tabwriter.Writer
	names   []string
}

// heading names the columns. A table with no rows prints nothing.
func (t *table) heading(names ...string) { t.names = names }

// row adds a line. Its cells are escaped, and an empty one shows as a dash.
func (t *table) row(cells ...any) {
	if t.names != nil {
		fmt.Fprintln(t.columns, strings.Join(t.names, "\t"))
		t.names = nil
	}
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = escape(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(t.columns, strings.Join(texts, "\t"))
}

// escape makes any text safe to show on one line of a terminal. Different texts stay different.
func escape(text string) string {
	return printable(strings.ReplaceAll(text, `\`, `\\`))
}

// printable spells out control characters, invisible characters and bytes that are not UTF-8.
func printable(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// byteSize formats a number of bytes for people.
func byteSize(n uint64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if scale := uint64(1) << (30 - 10*i); n >= scale {
			return fmt.Sprintf("%.1f %s", float64(n)/float64(scale), unit)
		}
	}
	return fmt.Sprintf("%d B", n)
}

// count formats a number of things, as in "1 lock" and "2 locks".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// age formats the time since t, in whole seconds.
func age(t time.Time) string {
	return max(0, time.Since(t)).Truncate(time.Second).String()
}
