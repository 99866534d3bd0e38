//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth, axisLeft, decadeWidth = 860, 300, 160
	chartTop, rowHeight, barHeight    = 56, 24, 14
)

// chart returns an SVG of how many times better than Kafka Minnow is in each row, on a logarithmic axis.
func (r results) chart() string {
	place := func(ratio float64) float64 { return axisLeft + decadeWidth*math.Log10(ratio) }
	var bars strings.Builder
	y := chartTop
	for current := range rowCount {
		ratio, heading := r.advantage(current, kafka), current.heading()
		if math.IsNaN(ratio) {
			continue
		}
		colour := "#1f7a8c"
		if ratio < 1 {
			colour = "#c77d24"
		}
		fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text>`, axisLeft-24, y+12, html.EscapeString(heading.label))
		fmt.Fprintf(&bars, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`, place(min(ratio, 1)), y, math.Abs(place(ratio)-axisLeft), barHeight, colour)
		fmt.Fprintf(&bars, `<text x="%.1f" y="%d">%s</text>`+"\n", place(max(ratio, 1))+8, y+12, times(ratio))
		y += rowHeight
	}

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" fill="#222">`+"\n", chartWidth, y+28)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n" +
		`<text x="16" y="24" font-size="15" font-weight="bold">How many times better than Kafka 4.4</text>` + "\n" +
		`<text x="16" y="42">The axis is logarithmic. An orange bar is a row in which Kafka is ahead.</text>` + "\n")
	for _, ratio := range []float64{1, 10, 100, 1000} {
		fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="#ccc"/><text x="%.1f" y="%d" text-anchor="middle">%s</text>`+"\n",
			place(ratio), chartTop-6, y, place(ratio), y+16, times(ratio))
	}
	return svg.String() + bars.String() + "</svg>\n"
}
