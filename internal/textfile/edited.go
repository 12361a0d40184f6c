package textfile

import (
	"bytes"
	"regexp"
)

// Edited reads a file now, and returns a function that reports whether its text has since changed
// outside the matches of ignore, which may be nil. A file that cannot be read has not: there is
// nothing to restart with.
func Edited(path string, ignore *regexp.Regexp) func() bool {
	read := func() ([]byte, error) {
		data, err := ReadFile(path)
		if ignore != nil {
			data = ignore.ReplaceAll(data, nil)
		}
		return data, err
	}
	first, _ := read()
	return func() bool {
		now, err := read()
		return err == nil && !bytes.Equal(now, first)
	}
}
