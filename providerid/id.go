package providerid

import (
	"errors"
	"strings"
)

const (
	maxLength = 4096
	separator = "://"
)

// The errors of [Parse].
var (
	ErrEmpty   = errors.New("providerID is empty")
	ErrTooLong = errors.New("providerID is over the length limit of 4096 bytes")
)

// An ID is a providerID. IDs are comparable, and equal only if their text is. The zero ID is "none".
type ID struct {
	text   string
	scheme int // its length; 0 for a bare ID
}

// Parse reads any providerID. It fails only if s is empty or too long, and does not allocate.
func Parse(s string) (ID, error) {
	switch {
	case s == "":
		return ID{}, ErrEmpty
	case len(s) > maxLength:
		return ID{}, ErrTooLong
	}
	return ID{text: s, scheme: max(strings.Index(s, separator), 0)}, nil
}

// MustParse is [Parse] for constants and tests. It panics on an error.
func MustParse(s string) ID {
	id, err := Parse(s)
	if err != nil {
		panic(err)
	}
	return id
}

// String returns the text that was parsed.
func (id ID) String() string { return id.text }

// IsZero reports whether id is the zero ID.
func (id ID) IsZero() bool { return id.text == "" }

// Scheme returns the text before "://", or "" for a bare ID.
func (id ID) Scheme() string { return id.text[:id.scheme] }

// Path returns the text after "://", or all of a bare ID.
func (id ID) Path() string {
	if id.scheme == 0 {
		return id.text
	}
	return id.text[id.scheme+len(separator):]
}

// Segments splits the path at each slash. Empty segments are kept: "aws:///zone/i-1" has three.
func (id ID) Segments() []string {
	if id.IsZero() {
		return nil
	}
	return strings.Split(id.Path(), "/")
}

// MarshalText implements [encoding.TextMarshaler]. The zero ID is the empty text.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.text), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. The empty text is the zero ID.
func (id *ID) UnmarshalText(text []byte) (err error) {
	if *id, err = Parse(string(text)); errors.Is(err, ErrEmpty) {
		return nil
	}
	return err
}
