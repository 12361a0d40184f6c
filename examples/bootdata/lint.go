package main

import (
	"encoding/base64"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/providerkit/providerkit/cloudinit"
)

func (c command) lint(args []string) ([]byte, error) {
	var opts cloudinit.LintOptions
	flags := flag.NewFlagSet("lint", flag.ContinueOnError)
	flags.BoolVar(&opts.Wicked, "wicked", false, "")
	files, err := parse(flags, args)
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{}
	for _, arg := range files {
		entries, err := c.entries(arg)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if _, taken := data[key]; taken {
				return nil, usageError{fmt.Errorf("%s is a second %s; lint one machine's data at a time", arg, key)}
			}
			data[key] = entries[key]
		}
	}
	var out []byte
	findings := cloudinit.Lint(data, opts)
	for _, f := range findings {
		out = fmt.Appendln(out, f)
	}
	if len(findings) > 0 {
		return out, fmt.Errorf("findings: %d", len(findings))
	}
	return []byte("no findings\n"), nil
}

var (
	keyName     = regexp.MustCompile(`(?i)^(user[-_]?data|network[-_]?(data|config)|meta-data)$`)
	secretKind  = regexp.MustCompile(`(?m)^\W*kind"?: *["']?Secret\b`)
	userDataTop = regexp.MustCompile(`(?i)^\W*?(#cloud-|#!|## ?template:|content-type:|mime-version:)`)
	networkTop  = regexp.MustCompile(`(?m)^[\x{feff}{]?"?(network|version|ethernets|config)"?:`)
)

// entries reads one argument as keys of a Secret. A file's key is the one given, its name, or what it looks like.
func (c command) entries(arg string) (map[string][]byte, error) {
	key, name, keyed := strings.Cut(arg, "=")
	if _, err := os.Stat(arg); err == nil || !keyed {
		key, name, keyed = filepath.Base(arg), arg, false
	}
	text, err := c.read(name)
	switch {
	case err != nil:
		return nil, err
	case keyed || keyName.MatchString(key):
	case userDataTop.Match(text):
		key = "user-data"
	case secretKind.Match(text):
		return secretData(name, text)
	case networkTop.Match(text):
		key = "network-config"
	default:
		key = "user-data"
	}
	return map[string][]byte{key: text}, nil
}

func secretData(name string, manifest []byte) (map[string][]byte, error) {
	var secret struct {
		Data       map[string]string `yaml:"data"`
		StringData map[string]string `yaml:"stringData"`
	}
	if yaml.Unmarshal(manifest, &secret) != nil {
		return nil, fmt.Errorf("%s is not a well-formed Secret", name) // the parser's error would quote it
	}
	data := map[string][]byte{}
	for key, value := range secret.Data {
		var err error
		if data[key], err = base64.StdEncoding.DecodeString(value); err != nil {
			return nil, fmt.Errorf("%s: data.%s: %w", name, key, err)
		}
	}
	for key, value := range secret.StringData {
		data[key] = []byte(value)
	}
	return data, nil
}
