// Package guestinfo says what of a vSphere VM's boot data must stay once its guest has booted.
package guestinfo

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/textproto"
	"regexp"
	"strings"
)

const userDataKey = "guestinfo.userdata"

// payloadKeys are read at the first boot only.
var payloadKeys = []string{"guestinfo.ignition.config.data", "guestinfo.talos.config"}

// AfterBoot returns the keys to overwrite, with "" for one to remove. Applied once, it returns none.
//
// The metadata stays, since its instance ID is what keeps cloud-init from running the bootstrap again.
// Of the user-data, only what cloud-init acts on at every boot stays.
func AfterBoot(get func(key string) string) map[string]string {
	changes := map[string]string{}
	set := func(key, value, encoding string) { changes[key], changes[key+".encoding"] = value, encoding }
	for _, key := range payloadKeys {
		if get(key) != "" {
			set(key, "", "")
		}
	}
	if value := get(userDataKey); value != "" {
		text := decode(value, get(userDataKey+".encoding"))
		rest := everyBoot(text)
		if rest == "" && get("guestinfo.metadata") == "" {
			// With neither key, cloud-init would lose its datasource, and take the guest for a new one.
			rest = "#cloud-config\n{}\n"
		}
		switch rest {
		case "":
			set(userDataKey, "", "")
		case text:
		default:
			set(userDataKey, encode(rest), "gzip+base64")
		}
	}
	return changes
}

const maxText = 16 << 20

// decode returns "" for what the guest could not read either.
func decode(value, encoding string) string {
	var r io.Reader = strings.NewReader(value)
	if encoding != "" {
		r = base64.NewDecoder(base64.StdEncoding, r)
	}
	data, _ := io.ReadAll(r)
	if z, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		data, _ = io.ReadAll(io.LimitReader(z, maxText))
	}
	return string(data)
}

func encode(text string) string {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	_, _ = io.WriteString(z, text) // a Buffer takes every write
	_ = z.Close()
	return base64.StdEncoding.EncodeToString(out.Bytes())
}

// everyBoot cuts user-data down, and returns "" if nothing is left.
func everyBoot(text string) string {
	if message, err := mail.ReadMessage(strings.NewReader(text)); err == nil && message.Header.Get("Content-Type") != "" && !strings.HasPrefix(text, "#") {
		return everyBootParts(textproto.MIMEHeader(message.Header), message.Body)
	}
	return everyBootPart("", text)
}

// everyBootParts keeps the parts' order and headers, which decide how they are merged.
func everyBootParts(header textproto.MIMEHeader, body io.Reader) string {
	var parts strings.Builder
	// No part holds it, since each is written in base64.
	const boundary = "every-boot"
	var walk func(textproto.MIMEHeader, io.Reader, int)
	walk = func(header textproto.MIMEHeader, body io.Reader, depth int) {
		kind, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
		if strings.HasPrefix(kind, "multipart/") && depth < 10 {
			r := multipart.NewReader(body, params["boundary"])
			for part, err := r.NextPart(); err == nil; part, err = r.NextPart() {
				walk(part.Header, part, depth+1)
			}
			return
		}
		raw, _ := io.ReadAll(body)
		encoding := ""
		if strings.EqualFold(header.Get("Content-Transfer-Encoding"), "base64") {
			encoding = "base64"
		}
		rest := everyBootPart(kind, decode(string(raw), encoding))
		if rest == "" {
			return
		}
		if strings.Contains(kind, "gzip") {
			header.Set("Content-Type", "text/plain") // cloud-init then goes by the first line
		}
		fmt.Fprintf(&parts, "--%s\n", boundary)
		for _, key := range []string{"Content-Type", "Content-Disposition", "Merge-Type", "X-Merge-Type"} {
			if value := header.Get(key); value != "" {
				fmt.Fprintf(&parts, "%s: %s\n", key, value)
			}
		}
		fmt.Fprintf(&parts, "Content-Transfer-Encoding: base64\n\n%s\n", base64.StdEncoding.EncodeToString([]byte(rest)))
	}
	if walk(header, body, 0); parts.Len() == 0 {
		return ""
	}
	return fmt.Sprintf("Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\n\n%s--%[1]s--\n", boundary, parts.String())
}

var (
	firstLine = regexp.MustCompile(`\A\s*(?:## *template: *jinja\s*)?(#cloud-config\b|#cloud-boothook)?`)
	// These are the keys of the modules that cloud-init runs at every boot.
	everyBootKey = regexp.MustCompile(`^["']?(bootcmd|hostname|fqdn|preserve_hostname|prefer_fqdn_over_hostname|create_hostname_file|manage_etc_hosts|growpart|resize_rootfs|updates)["']? *:`)
	mergeKey     = regexp.MustCompile(`^["']?merge_(how|type)["']? *:`)
)

// everyBootPart works on lines, since a jinja template need not be YAML.
func everyBootPart(kind, text string) string {
	match := firstLine.FindStringSubmatch(text)
	switch {
	case match[1] == "#cloud-boothook" || kind == "text/cloud-boothook":
		return text
	case match[1] == "" && kind != "text/cloud-config":
		return ""
	}
	var out strings.Builder
	keeping, kept := false, false
	for line := range strings.Lines(text[len(match[0]):]) {
		switch {
		case strings.HasPrefix(line, "{%"): // so that jinja's blocks stay whole
			out.WriteString(line)
			continue
		case !strings.ContainsAny(line[:1], " \t\r\n-#"): // a top-level key
			acts := everyBootKey.MatchString(line)
			keeping, kept = acts || mergeKey.MatchString(line), kept || acts
		}
		if keeping {
			out.WriteString(line)
		}
	}
	if !kept {
		return ""
	}
	return strings.TrimLeft(strings.TrimSpace(match[0])+"\n", "\n") + out.String()
}
