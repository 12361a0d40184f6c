// Package limit holds the library's input limits and the error for passing one.
package limit

import (
	"fmt"
	"io"
)

// The limits that more than one package applies.
const (
	ConfigBytes = 4 << 20
	ReplyBytes  = 256 << 20
)

// Error reports input past a limit.
type Error struct {
	Name  string // such as "config file size"
	Value int64
	Unit  string
}

func (e *Error) Error() string {
	return fmt.Sprintf("over the %s limit of %d %s", e.Name, e.Value, e.Unit)
}

// Reader reads r, and fails with an *Error where io.LimitReader would end quietly.
func Reader(r io.Reader, name string, maxBytes int64) io.Reader {
	return &reader{r: r, left: maxBytes, over: Error{Name: name, Value: maxBytes, Unit: "bytes"}}
}

type reader struct {
	r    io.Reader
	left int64
	over Error
}

func (l *reader) Read(p []byte) (int, error) {
	if l.left < 0 {
		return 0, &l.over
	}
	if int64(len(p))-1 > l.left {
		p = p[:l.left+1]
	}
	n, err := l.r.Read(p)
	if l.left -= int64(n); l.left < 0 {
		return n - 1, &l.over
	}
	return n, err
}
