// Package textfile reads files as people save them: with a byte order mark, as UTF-16, or with CRLF.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/providerkit/providerkit/internal/limit"
)

// ReadFile returns the cleaned text of a config file. Its errors name the file.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil && IsPasted(path) {
		return nil, ErrPasted
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := Read(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// Read returns the cleaned text of a config file, within the limit for one.
func Read(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(limit.Reader(r, "config file size", limit.ConfigBytes))
	if err != nil {
		return nil, err
	}
	return Clean(data), nil
}

// Clean returns data with no byte order mark, UTF-16 decoded, and lines ended by LF.
func Clean(data []byte) []byte {
	if bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}) {
		if text, err := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data); err == nil {
			data = text
		}
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	if !bytes.Contains(data, []byte("\n")) {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	return data
}

// List splits a comma list, dropping spaces around items and empty items.
func List(s string) []string {
	var items []string
	for item := range strings.SplitSeq(s, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}
