package soak

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/cloudinit"
	"github.com/providerkit/providerkit/instances"
	"github.com/providerkit/providerkit/instances/kubevirt"
	"github.com/providerkit/providerkit/instances/nutanix"
	"github.com/providerkit/providerkit/instances/platforms"
	"github.com/providerkit/providerkit/instances/powervs"
	"github.com/providerkit/providerkit/instances/vsphere"
	"github.com/providerkit/providerkit/providerid"
	"github.com/providerkit/providerkit/version"
)

// `make soak` runs these under a cap on memory. With -v, each subtest's time shows how quick the refusal is.

func refused(t *testing.T, name, want string, try func() error) {
	t.Run(name, func(t *testing.T) {
		if err := try(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.300v; want an error with %q", err, want)
		}
	})
}

func second[T any](_ T, err error) error { return err }

func TestLimitsOnText(t *testing.T) {
	skipUnlessAsked(t)
	refused(t, "providerID", "4096", func() error { return second(providerid.Parse(strings.Repeat("x", 4097))) })
	refused(t, "version", "256", func() error { return second(version.Parse(strings.Repeat("1", 257))) })

	big, path := bytes.Repeat([]byte("#"), 4<<20+1), filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(path, big, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, provider := range []string{"vsphere", "nutanix", "ibm", "harvester", "kubevirt", "providerkit"} {
		refused(t, provider+" config", "4194304", func() error { return second(platforms.Open(provider, path, platforms.Options{})) })
	}
	refused(t, "network-config", "4194304", func() error { return second(cloudinit.ParseNetwork(big)) })

	const header = "#cloud-config\n"
	var bomb bytes.Buffer
	z := gzip.NewWriter(&bomb)
	if err := errors.Join(second(z.Write([]byte(header+strings.Repeat("#", 16<<20+1-len(header))))), z.Close()); err != nil {
		t.Fatal(err)
	}
	aliases := header + "a0: &a0 [x]\n"
	for i := range 30 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for name, c := range map[string]struct{ payload, want string }{
		"user-data after gunzip": {bomb.String(), "16777216"},
		"YAML depth":             {header + "a: " + strings.Repeat("[", 101) + strings.Repeat("]", 101), "100"},
		"alias expansion":        {aliases, "limit"},
	} {
		refused(t, name, c.want, func() error {
			return second(cloudinit.Data{Bootstrap: []byte(c.payload), Hostname: "h", Single: true}.UserData())
		})
	}
}

func list[D instances.Driver](d D, err error) error {
	if err != nil {
		return err
	}
	return second(d.List(context.Background()))
}

func listKubeVirt(srv *httptest.Server) error {
	config := &rest.Config{Host: srv.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, QPS: -1}
	return list(kubevirt.New(kubevirt.Config{Scheme: "kubevirt", Namespace: "vms", REST: config}))
}

func TestLimitOnOneReply(t *testing.T) {
	skipUnlessAsked(t)
	// With no declared length, so that all of it has to be read.
	srv := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		chunk := bytes.Repeat([]byte(" "), 1<<20)
		for range 256 {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
		_, _ = w.Write(chunk[:1])
	}))
	defer srv.Close()
	address := srv.Listener.Addr().(*net.TCPAddr)

	const want = "268435456"
	refused(t, "kubevirt", want, func() error { return listKubeVirt(srv) })
	refused(t, "vsphere", want, func() error {
		return list(vsphere.New(vsphere.Config{Server: address.String(), Insecure: true, Credentials: always(vsphere.Credentials{Username: "u", Password: "p"})}))
	})
	refused(t, "nutanix", want, func() error {
		return list(nutanix.New(nutanix.Config{Address: address.IP.String(), Port: address.Port, Insecure: true, Credentials: always(nutanix.Credentials{APIKey: "k"})}))
	})
	refused(t, "powervs", want, func() error {
		return list(powervs.New(powervs.Config{
			Credentials: always(powervs.Credentials{APIKey: "k"}), AccountID: "a", WorkspaceID: "w", Region: "osa", Zone: "osa21",
			Endpoints: powervs.Endpoints{PowerVS: srv.URL, IAM: srv.URL, ResourceController: srv.URL}, Transport: srv.Client().Transport,
		}))
	})
}

func always[T any](v T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return v, nil }
}

func TestLimitsOnAListing(t *testing.T) {
	skipUnlessAsked(t)
	for want, step := range map[string]int64{"10000 pages": 1, "repeats a page": 0} {
		var page atomic.Int64
		srv := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			kind := "VirtualMachineList"
			if strings.HasSuffix(r.URL.Path, "instances") {
				kind = "VirtualMachineInstanceList"
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"apiVersion":"kubevirt.io/v1","kind":%q,"metadata":{"resourceVersion":"1","continue":"%d"},"items":[]}`, kind, page.Add(step))
		}))
		refused(t, want, want, func() error { return listKubeVirt(srv) })
		srv.Close()
	}
}
