package yamltree

import (
	"bytes"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// Most of a bootstrap payload is certificates, and the parser's time goes by characters and lines.
// Lines of nothing but base64, at one indent, are part of one scalar or a fault wherever they stand. So the
// parser is shown two short lines in their place, each a mark, a number and a dot, and what it puts between
// those two is what it would have put between any two.
const mark = "Zq9z"

// A run is two or more lines that were taken out.
type run struct {
	text    []byte // the lines as they stood
	indent  int
	end     int // the line of its second mark
	removed int // how many lines shorter the text is by there
}

type elided []run

// blockers would be taken for a mark, or are line breaks to the parser alone.
var blockers = []string{mark, "\r", "\u0085", "\u2028", "\u2029"}

func elide(data []byte) ([]byte, elided) {
	if slices.ContainsFunc(blockers, func(s string) bool { return bytes.Contains(data, []byte(s)) }) {
		return data, nil
	}
	var runs elided
	short := make([]byte, 0, len(data)/4)
	for line, removed := 0, 0; len(data) > 0; {
		indent := data[:len(data)-len(bytes.TrimLeft(data, " "))]
		count, rest := cutRun(data, indent)
		if count < 2 {
			text, after, _ := bytes.Cut(data, []byte("\n"))
			short = append(short, data[:min(len(text)+1, len(data))]...)
			data, line = after, line+1
			continue
		}
		for range 2 {
			short = append(append(short, indent...), mark...)
			short = append(strconv.AppendInt(short, int64(len(runs)), 10), ".\n"...)
		}
		line, removed = line+2, removed+count-2
		runs, data = append(runs, run{data[:len(data)-len(rest)], len(indent), line, removed}), rest
	}
	return short, runs
}

// cutRun counts the lines of base64 at indent that data starts with.
func cutRun(data, indent []byte) (count int, rest []byte) {
	for ; ; count++ {
		word, indented := bytes.CutPrefix(data, indent)
		n := 0
		for n < len(word) && inBase64[word[n]] {
			n++
		}
		if !indented || n < 32 || n == len(word) || word[n] != '\n' {
			return count, data
		}
		data = word[n+1:]
	}
}

var inBase64 = func() (set [256]bool) {
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=" {
		set[c] = true
	}
	return set
}()

// line turns a line of the short text into that of the whole.
func (e elided) line(n int) int {
	if past := sort.Search(len(e), func(i int) bool { return e[i].end > n }); past > 0 {
		return n + e[past-1].removed
	}
	return n
}

// restore puts the lines back into a scalar that has no escapes, which could spell the mark.
// It reports whether the marks came in pairs.
func (e elided) restore(s string) (string, bool) {
	var b strings.Builder
	for {
		before, after, found := strings.Cut(s, mark)
		if b.WriteString(before); !found {
			return b.String(), true
		}
		number, after, _ := strings.Cut(after, ".")
		between, rest, paired := strings.Cut(after, mark+number+".")
		if !paired {
			return "", false
		}
		i, _ := strconv.Atoi(number)
		b.Grow(len(e[i].text) + min(len(rest), 128)) // with room for a certificate's last lines
		gap := ""
		for line := range bytes.Lines(e[i].text) {
			b.WriteString(gap)
			b.Write(line[e[i].indent : len(line)-1])
			gap = between
		}
		s = rest
	}
}
