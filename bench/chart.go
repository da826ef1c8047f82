//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

const (
	chartWidth, labelWidth, plotWidth = 860, 330, 460
	chartTop, barPitch                = 64, 24
)

// chart draws each ratio as a bar from 1x on a logarithmic scale. Where Chubby is the slower, the bar is orange.
func chart(rows []*row) string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return r.Ratio == 0 })
	low, high := 0.5, 10.0
	for _, r := range rows {
		low, high = min(low, r.Ratio), max(high, r.Ratio)
	}
	x := func(ratio float64) float64 { return labelWidth + plotWidth*math.Log(ratio/low)/math.Log(high/low) }
	bottom := chartTop + barPitch*len(rows)

	var svg strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`, chartWidth, bottom+12)
	draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	draw(`<text x="12" y="24" font-size="15">Chubby against the better rival in the same run.</text>`)
	for _, tick := range []float64{0.1, 1, 2, 10, 100, 1000, 10000} {
		if low <= tick && tick <= high {
			draw(`<path d="M%.1f %dV%d" stroke="#ccc"/>`, x(tick), chartTop-6, bottom)
			draw(`<text x="%.1f" y="%d" text-anchor="middle">%s</text>`, x(tick), chartTop-12, times.format(tick))
		}
	}
	for i, r := range rows {
		y, label, colour := chartTop+barPitch*i, r.Case, "#4a90c2"
		if r.Suite != "compare" {
			label += " (" + r.Suite + ")"
		}
		if r.Ratio < 1 {
			colour = "#e8a04c"
		}
		draw(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-10, y+13, html.EscapeString(label))
		draw(`<rect x="%.1f" y="%d" width="%.1f" height="16" fill="%s"/>`, x(min(1, r.Ratio)), y, math.Abs(x(r.Ratio)-x(1)), colour)
		draw(`<text x="%.1f" y="%d">%s</text>`, x(max(r.Ratio, 1))+6, y+13, r.ratioText())
	}
	draw(`</svg>`)
	return svg.String()
}
