package harvester_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/ipam"
	"github.com/providerkit/providerkit/ipam/harvester"
)

// The machine is stopped, so only its name shows that it needs its addresses.
func TestAnOwnerNamedAfterAMachinesNICIsNotGone(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, ok := map[string]string{"machines": "worker-1", "clusters": "prod", "virtualmachines": "vm"}[path.Base(r.URL.Path)]
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "List", "items": [{"metadata": {"namespace": "default", "name": %q}}]}`, name)
	}))
	defer server.Close()
	client := dynamic.NewForConfigOrDie(&rest.Config{Host: server.URL})
	owners, err := harvester.Survey(t.Context(), client, client)
	check(t, err)
	for name, want := range map[string]bool{
		"default/worker-1": false, "site/default/worker-1": false, "default/prod": false, "other/vm/eth1": false,
		"default/worker-1/eth1": false, "default/worker-1:1": false, "default/worker-1-nic1": false, "default/worker-1.eth1": false,
		"default/worker-10": true, "default/worker-2/eth1": true, "other/worker-1": true, "default/prod-md-0": true,
	} {
		gone, err := owners.Gone(t.Context(), ipam.Owner{Name: name})
		check(t, err)
		equal(t, name, gone, want)
	}
}
