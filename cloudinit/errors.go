package cloudinit

import (
	"errors"
	"fmt"
)

// A ParseError is a fault at one line of a document. It never quotes user-data.
type ParseError struct {
	Source string // "bootstrap", a snippet's name, or "" for network-config
	Line   int
	Err    error
}

func (e *ParseError) Error() string {
	if e.Source == "" {
		return fmt.Sprintf("line %d: %v", e.Line, e.Err)
	}
	return fmt.Sprintf("%s: line %d: %v", e.Source, e.Line, e.Err)
}

func (e *ParseError) Unwrap() error { return e.Err }

// A ConflictError reports two parts of the user-data that cannot both have their way.
type ConflictError struct {
	Key           string // such as "ntp.enabled" or "write_files[/etc/motd]"
	First, Second string // "bootstrap", "additions" or a snippet's name
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%s and %s give %s different values; remove one", e.First, e.Second, e.Key)
}

// A SizeError reports boot data that a platform would not take.
type SizeError struct {
	What        string // such as "guestinfo.userdata"
	Size, Limit int    // in bytes, as finally encoded
}

func (e *SizeError) Error() string {
	return fmt.Sprintf("%s is %d bytes as delivered, over the limit of %d; move large files into the image, or fetch them at boot", e.What, e.Size, e.Limit)
}

// unsupportedError matches errors.ErrUnsupported without repeating its text.
type unsupportedError string

func (e unsupportedError) Error() string      { return string(e) }
func (unsupportedError) Is(target error) bool { return target == errors.ErrUnsupported }

func unsupported(format string, args ...any) error {
	return unsupportedError(fmt.Sprintf(format, args...))
}

// leaves returns the errors that err joins, or err alone.
func leaves(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	if err == nil {
		return nil
	}
	return []error{err}
}
