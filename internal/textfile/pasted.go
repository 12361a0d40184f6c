package textfile

import (
	"encoding/base64"
	"errors"
	"regexp"
)

// ErrPasted stands in for an error that would quote a path, where that is a file's text and may hold passwords.
var ErrPasted = errors.New("want the path of a file, and this looks like a file's text; save it, and give its path")

var (
	configSyntax = regexp.MustCompile(`[\r\n{"]|^\s*\[|:\s|\s=|=\s|-----BEGIN`)
	plainText    = regexp.MustCompile(`^[\s -~]{16}`)
)

// IsPasted reports whether a path that cannot be opened looks like a file's text, plain or in base64.
func IsPasted(path string) bool {
	decoded, _ := base64.StdEncoding.DecodeString(path) // as much as does decode
	return configSyntax.MatchString(path) || plainText.Match(decoded)
}
