//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const unfinishedText = "did not finish"

// number gives three significant digits.
func number(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	if math.Abs(rounded) >= 1000 {
		return whole(int(rounded))
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// whole gives every digit, in groups of three.
func whole(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func (u unit) format(v float64) string {
	switch {
	case u == microseconds && v >= 1000:
		return milliseconds.format(v / 1000)
	case u == perSecond || u == times || u == count || u == percentOfCore:
		return number(v) + string(u)
	}
	return number(v) + " " + string(u)
}

// markdown has a table for each suite and another for its processor times, padded to read well on a terminal too.
func (r *report) markdown() string {
	var text strings.Builder
	if r.Settings["tls"] == "true" {
		text.WriteString("Chubby and its rivals all use mutual TLS.\n\n")
	} else {
		text.WriteString("The rivals use no TLS.\n\n")
	}
	for rest := r.Rows; len(rest) > 0; {
		end := 1
		for end < len(rest) && rest[end].Suite == rest[0].Suite {
			end++
		}
		text.WriteString(pad(table(rest[:end])) + "\n")
		var costs []*row
		for _, r := range rest[:end] {
			if r.Processor != nil {
				costs = append(costs, r.Processor)
			}
		}
		if len(costs) > 0 {
			text.WriteString(pad(table(costs)) + "\n")
		}
		rest = rest[end:]
	}
	for _, note := range r.Notes {
		text.WriteString(note + "\n")
	}
	fmt.Fprintf(&text, "Medians of %s rounds. Commit %s, %s, on %s.\n", r.Settings["rounds"], r.Commit, r.Date, r.Hardware)
	return text.String()
}

// table leaves out the columns that are empty.
func table(rows []*row) (columns [][]string) {
	add := func(heading string, cell func(*row) string) {
		column := []string{heading}
		for _, r := range rows {
			column = append(column, cell(r))
		}
		if slices.Max(column[1:]) != "" {
			columns = append(columns, column)
		}
	}
	add(rows[0].Suite, func(r *row) string { return r.Case })
	for _, name := range []string{"Chubby", "etcd", "ZooKeeper", "Consul", "Go", "C", "Python", "asyncio", "command"} {
		add(name, func(r *row) string { return r.figureText(strings.ToLower(name)) })
	}
	add("Ratio", (*row).ratioText)
	add("Floor", func(r *row) string { return r.figureText(floor) })
	add("To floor", func(r *row) string { return timesText(r.ToFloor) })
	add("Target", (*row).targetText)
	add("Met", (*row).metText)
	return columns
}

func (r *row) figureText(column string) string {
	f := r.Figures[column]
	switch {
	case f == nil:
		return ""
	case f.Unfinished:
		return unfinishedText
	case f.TimesGo > 0 && column != "go":
		return fmt.Sprintf("%s (%s)", r.Unit.format(f.Median), times.format(f.TimesGo))
	case f.P99Ms > 0 && column != "go":
		return fmt.Sprintf("%s (p99 %s)", r.Unit.format(f.Median), microseconds.format(f.P99Ms*1000))
	}
	return r.Unit.format(f.Median)
}

func (r *row) ratioText() string { return timesText(r.Ratio) }

func timesText(ratio float64) string {
	if ratio == 0 {
		return ""
	}
	return times.format(ratio)
}

func (r *row) targetText() string {
	switch {
	case r.Target == nil:
		return ""
	case r.Target.Kind == "lead":
		return times.format(r.Target.Value)
	}
	return r.Target.Kind + " " + r.Unit.format(r.Target.Value)
}

func (r *row) metText() string {
	switch {
	case r.Met == nil:
		return ""
	case *r.Met:
		return "yes"
	}
	return "NO"
}

func pad(columns [][]string) string {
	lines := make([]string, len(columns[0])+1)
	for _, column := range columns {
		width := 0
		for _, cell := range column {
			width = max(width, utf8.RuneCountInString(cell))
		}
		for i, cell := range slices.Insert(column, 1, strings.Repeat("-", width)) {
			lines[i] += fmt.Sprintf("| %-*s ", width, cell)
		}
	}
	return strings.Join(lines, "|\n") + "|\n"
}
