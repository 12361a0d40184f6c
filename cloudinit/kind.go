package cloudinit

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/providerkit/providerkit/internal/limit"
	"github.com/providerkit/providerkit/internal/textfile"
)

const (
	maxUserData  = 16 << 20
	configHeader = "#cloud-config\n"
	jinjaHeader  = "## template: jinja\n"
)

func userDataTooLarge() error {
	return &limit.Error{Name: "user-data size", Value: maxUserData, Unit: "bytes"}
}

// kind is what cloud-init takes a text for, by its first line.
type kind uint8

const (
	unmarkedKind kind = iota
	configKind
	scriptKind
	boothookKind
	mimeKind
	otherKind // includes, archives, patches and handlers, which only the guest can make sense of
	ignitionKind
)

// gunzip returns data, unzipped if it is gzip, within the limit for user-data.
func gunzip(data []byte) ([]byte, error) {
	if len(data) > maxUserData {
		return nil, userDataTooLarge()
	}
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return data, nil
	}
	z, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(limit.Reader(z, "user-data size", maxUserData))
	}
	if err != nil {
		return nil, fmt.Errorf("reading gzip: %w", err)
	}
	return data, nil
}

// decode undoes gzip and what editors do to a text file.
func decode(data []byte) (string, error) {
	data, err := gunzip(data)
	if err != nil {
		return "", err
	}
	text := string(data)
	clean := strings.HasPrefix(text, "#") && !strings.Contains(text, "\r")
	// The other two may hold binary data, or JSON whose bytes someone has hashed.
	if clean || isMIME(text) || strings.HasPrefix(text, "{") {
		return text, nil
	}
	return string(textfile.Clean(data)), nil
}

var (
	jinjaLine = regexp.MustCompile(`(?i)^## ?template: ?jinja[ \t]*(\n|$)`)
	mimeStart = regexp.MustCompile(`(?i)^([\w-]+:.*\n([ \t].*\n)*)*?mime-version:`)
)

// mimeWindow is how far cloud-init looks for a MIME-Version header.
const mimeWindow = 4096

func isMIME(text string) bool { return mimeStart.MatchString(text[:min(len(text), mimeWindow)]) }

func kindOf(text string) kind {
	text = strings.TrimLeft(text, " \t\r\n")
	start := strings.ToLower(text[:min(len(text), 32)])
	has := func(prefix string) bool { return strings.HasPrefix(start, prefix) }
	switch {
	case has("#cloud-config-archive"), has("#cloud-config-jsonp"), has("#include"), has("#part-handler"):
		return otherKind
	case has("#cloud-config"):
		return configKind
	case has("#!"):
		return scriptKind
	case has("#cloud-boothook"):
		return boothookKind
	case isMIME(text):
		return mimeKind
	case has("{"):
		var config struct{ Ignition struct{ Version string } }
		if json.Unmarshal([]byte(text), &config) == nil && config.Ignition.Version != "" {
			return ignitionKind
		}
	}
	return unmarkedKind
}

var ignitionStart = regexp.MustCompile(`^\s*\{\s*"`)

// notIgnition says why a payload that should be Ignition is not.
func notIgnition(payload string) error {
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal([]byte(payload), new(struct{})), &syntax) {
		// The parser's error quotes the text.
		return &ParseError{Source: "bootstrap", Line: lineAt(payload, int(syntax.Offset)-1), Err: errors.New("the payload is not JSON, as Ignition has to be")}
	}
	return &ParseError{Source: "bootstrap", Line: 1, Err: errors.New("the payload has no ignition.version, so it is not Ignition")}
}

// mistakenForMIME returns the line for which cloud-init would read text, sent on its own, as a MIME message
// and lose it for not being ASCII. It returns 0 if there is none.
func mistakenForMIME(text string) int {
	if utf8.RuneCountInString(text) == len(text) {
		return 0
	}
	start := strings.ToLower(text[:min(len(text), mimeWindow)])
	if at := strings.Index(start, "mime-version:"); at >= 0 {
		return lineAt(start, at)
	}
	return 0
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:max(0, offset)], "\n") }
