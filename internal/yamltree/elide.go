package yamltree

import (
	"bytes"
	"strconv"
	"strings"
)

// Most of a bootstrap payload is certificates, and most of the parser's time is spent on each character.
// A line of nothing but base64 is part of a scalar or a fault wherever it stands, so the parser is shown a
// short word in its place: a mark, a number and a dot.
const mark = "Zq9z"

// elided holds the lines that were taken out.
type elided [][]byte

func elide(data []byte) ([]byte, elided) {
	if bytes.Contains(data, []byte(mark)) {
		return data, nil
	}
	var lines elided
	short := make([]byte, 0, len(data)/2)
	for line := range bytes.Lines(data) {
		text := bytes.TrimLeft(line, " ")
		word, ended := bytes.CutSuffix(text, []byte("\n"))
		if !ended || len(word) < 32 || !base64Only(word) {
			short = append(short, line...)
			continue
		}
		short = append(append(short, line[:len(line)-len(text)]...), mark...)
		short = append(strconv.AppendInt(short, int64(len(lines)), 10), ".\n"...)
		lines = append(lines, word)
	}
	return short, lines
}

func base64Only(word []byte) bool {
	for _, c := range word {
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '/' || c > '9') && c != '+' && c != '=' {
			return false
		}
	}
	return true
}

// restore puts the lines back into a scalar that has no escapes, which could spell the mark.
func (e elided) restore(s string) string {
	if len(e) == 0 || !strings.Contains(s, mark) {
		return s
	}
	var b strings.Builder
	b.Grow(len(s) + 64*strings.Count(s, mark))
	for {
		before, after, found := strings.Cut(s, mark)
		if b.WriteString(before); !found {
			return b.String()
		}
		number, rest, _ := strings.Cut(after, ".")
		i, _ := strconv.Atoi(number)
		b.Write(e[i])
		s = rest
	}
}
