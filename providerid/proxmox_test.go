package providerid_test

import (
	"errors"
	"testing"

	"github.com/providerkit/providerkit/providerid"
)

func TestProxmoxForms(t *testing.T) {
	const uuid = "0a1b2c3d-0000-4000-8000-00000000abcd"
	for text, want := range map[string]string{
		"proxmox://Region-1/100":                         "proxmox://Region-1/100",
		"proxmox://" + uuid:                              "proxmox://" + uuid,
		"proxmox://0A1B2C3D-0000-4000-8000-00000000ABCD": "proxmox://" + uuid,
		"proxmox:///100":                                 "", // read, but never written
	} {
		p, err := providerid.ParseProxmox(providerid.MustParse(text))
		if id, idErr := p.ID(); err != nil || id.String() != want || (idErr != nil) != (want == "") {
			t.Errorf("%s: got %+v, %v, then %q, %v; want %q", text, p, err, id, idErr, want)
		}
	}
	for _, path := range []string{"", "100", "r/", "r/0", "r/-1", "r/x", "r/100/1", "r/99999999999", providerid.UUID{}.String()} {
		if p, err := providerid.ParseProxmox(providerid.MustParse("proxmox://" + path)); !errors.Is(err, providerid.ErrMalformed) {
			t.Errorf("%q: got %+v, %v", path, p, err)
		}
	}
	if _, err := providerid.ParseProxmox(providerid.MustParse("vsphere://" + uuid)); !errors.Is(err, providerid.ErrOtherScheme) {
		t.Errorf("another scheme: %v", err)
	}
	if id, err := (providerid.Proxmox{Region: "r"}).ID(); err == nil {
		t.Errorf("with no VMID: got %q", id)
	}
}
