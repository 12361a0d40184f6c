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
	words   [][]byte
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
		words, rest := cutRun(data, indent)
		if len(words) < 2 {
			text, after, _ := bytes.Cut(data, []byte("\n"))
			short = append(short, data[:min(len(text)+1, len(data))]...)
			data, line = after, line+1
			continue
		}
		for range 2 {
			short = append(append(short, indent...), mark...)
			short = append(strconv.AppendInt(short, int64(len(runs)), 10), ".\n"...)
		}
		data, line, removed = rest, line+2, removed+len(words)-2
		runs = append(runs, run{words, line, removed})
	}
	return short, runs
}

// cutRun takes the lines of base64 at indent from the start of data.
func cutRun(data, indent []byte) (words [][]byte, rest []byte) {
	for {
		line, after, ended := bytes.Cut(data, []byte("\n"))
		word, indented := bytes.CutPrefix(line, indent)
		if !ended || !indented || len(word) < 32 || !base64Only(word) {
			return words, data
		}
		if words == nil {
			words = make([][]byte, 0, 32) // a certificate's worth
		}
		words, data = append(words, word), after
	}
}

func base64Only(word []byte) bool {
	for _, c := range word {
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '/' || c > '9') && c != '+' && c != '=' {
			return false
		}
	}
	return true
}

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
		words := e[i].words
		b.Grow(len(words) * (64 + len(between)))
		b.Write(words[0])
		for _, word := range words[1:] {
			b.WriteString(between)
			b.Write(word)
		}
		s = rest
	}
}
