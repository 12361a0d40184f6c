package vsphere

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"strings"

	"github.com/providerkit/providerkit/instances/vsphere/internal/connect"
)

// A trust is how one vCenter's certificate is checked.
type trust struct {
	insecure           bool
	caFile, thumbprint string
}

// pin returns a setting of s that says which certificate to expect.
func (s section) pin() setting { return cmp.Or(s["thumbprint"], s["ca-file"]) }

// chooseTrust lets "insecure" override a CA or thumbprint only where the file sets both in one section,
// or where a vCenter opts out of the global ones. conflict says which of two settings lost.
func chooseTrust(own, global section) (t trust, conflict string, err error) {
	var insecure setting
	for _, s := range []setting{global["insecure-flag"], own["insecure-flag"]} {
		if on, err := parseBool(s.text); err != nil {
			return t, "", s.blame(err)
		} else if on {
			insecure = s
		}
	}
	pin, pinned := own.pin(), own
	if pin.text == "" {
		pin, pinned = global.pin(), global
	}
	switch {
	case insecure.text == "":
	case pin.text == "", own.pin().text == "" && insecure == own["insecure-flag"]:
		return trust{insecure: true}, "", nil
	case insecure == pinned["insecure-flag"] && !insecure.fromEnviron() && !pin.fromEnviron():
		return trust{insecure: true}, fmt.Sprintf("%s is ignored, since %s accepts any certificate", pin.source, insecure.source), nil
	default:
		conflict = fmt.Sprintf("%s is ignored where %s applies", insecure.source, pin.source)
	}

	caFile, thumbprint := cmp.Or(own["ca-file"], global["ca-file"]), cmp.Or(own["thumbprint"], global["thumbprint"])
	t.caFile = caFile.text
	if err := connect.AddCAs(x509.NewCertPool(), t.caFile); err != nil {
		return t, "", caFile.blame(err)
	}
	if thumbprint.text != "" {
		if t.thumbprint, err = connect.ParseThumbprint(thumbprint.text); err != nil {
			return t, "", thumbprint.blame(err)
		}
	}
	return t, conflict, nil
}

// sharePins checks a vCenter under all its entries if it is pinned under one, so that a second
// entry, such as the global server, is no way around the pin.
func sharePins(entries []entry) {
	for i, e := range entries {
		for _, o := range entries {
			if e.trust.insecure && o.trust.caFile+o.trust.thumbprint != "" && strings.EqualFold(e.Server, o.Server) {
				entries[i].trust = o.trust
				entries[i].conflict = fmt.Sprintf("%q is checked against the CA or thumbprint of %q, which is the same vCenter", e.name, o.name)
			}
		}
	}
}
