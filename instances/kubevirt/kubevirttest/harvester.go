package kubevirttest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/providerkit/providerkit/instances/kubevirt/kubevirtprovision"
)

// A Harvester plays Harvester's and KubeVirt's controllers in one [Server]'s namespace, and touches no
// other. It acts only in [Harvester.Settle], or after [Harvester.Start]. It is safe for concurrent use.
//
// A guest calls its NICs enp1s0, enp2s0 and so on. Each reports the static addresses that the
// network-config gives it by name or MAC, and for DHCP one from 198.18.0.0/15.
type Harvester struct {
	server *Server
	client dynamic.Interface

	mu       sync.Mutex // held for a whole Settle
	troubles map[string]Trouble
	leased   netip.Addr
}

// A Trouble keeps a VM from coming up.
type Trouble uint8

// The troubles. A missing Secret, image, class or network needs none: remove the object.
const (
	NoTrouble     Trouble = iota
	Unschedulable         // no host has room
	UnboundPVC            // its new PVCs stay Pending
	SilentAgent           // it runs, and reports no address
)

// provisionerRules are the least that package kubevirtprovision needs.
var provisionerRules = []rbacv1.PolicyRule{
	{APIGroups: []string{vmResource.Group}, Resources: []string{vmResource.Resource}, Verbs: []string{"create", "get", "list", "patch", "delete"}},
	{APIGroups: []string{vmiResource.Group}, Resources: []string{vmiResource.Resource}, Verbs: []string{"get", "delete"}},
	{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"create", "get", "list", "update", "patch", "delete"}},
	{APIGroups: []string{""}, Resources: []string{"persistentvolumeclaims"}, Verbs: []string{"get", "list", "patch", "delete"}},
	{APIGroups: []string{""}, Resources: []string{"namespaces"}, Verbs: []string{"get"}},
	{APIGroups: []string{imageResource.Group}, Resources: []string{imageResource.Resource}, Verbs: []string{"get", "list"}},
	{APIGroups: []string{keyPairResource.Group}, Resources: []string{keyPairResource.Resource}, Verbs: []string{"get"}},
	{APIGroups: []string{networkResource.Group}, Resources: []string{networkResource.Resource}, Verbs: []string{"get"}},
	{APIGroups: []string{"storage.k8s.io"}, Resources: []string{"storageclasses"}, Verbs: []string{"get", "list"}},
	{APIGroups: []string{"cdi.kubevirt.io"}, Resources: []string{"storageprofiles"}, Verbs: []string{"get"}},
}

// NewHarvester adds to s the CRDs of images, key pairs and networks, and one of each for [Harvester.Spec].
// The [Account] gets a provisioner's rights, so the file of [Server.WriteConfig] serves one too.
// It ends with s.
func NewHarvester(s *Server) (*Harvester, error) {
	h := &Harvester{server: s, troubles: map[string]Trouble{}, leased: netip.MustParseAddr("198.18.0.0")}
	if err := h.install(); err != nil {
		return nil, fmt.Errorf("kubevirttest: %w", err)
	}
	return h, nil
}

func (h *Harvester) install() error {
	s := h.server
	if !s.harvester() {
		return fmt.Errorf("a Harvester needs a Server of its own scheme, not %q", s.scheme)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := s.installCRDs(ctx, imageResource, keyPairResource, networkResource); err != nil {
		return fmt.Errorf("installing the CRDs: %w", err)
	}
	var err error
	h.client, err = dynamic.NewForConfigAndClient(&rest.Config{Host: s.proxy.URL, QPS: -1}, &http.Client{Transport: asAccount{s}})
	spec := h.Spec()
	return errors.Join(err, s.Grant(provisionerRules...),
		h.addDefaultClass(ctx), h.AddImage("image-1", spec.Disks[0].Image), h.AddNetwork(spec.Networks[0]), h.AddKeyPair(spec.KeyPairs[0], publicKey))
}

// asAccount sends the account's present token.
type asAccount struct{ server *Server }

func (a asAccount) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+a.server.currentToken())
	return a.server.proxy.Client().Transport.RoundTrip(r)
}

// Config returns a provisioner's config. Its requests pass through [Server.Faults].
func (h *Harvester) Config() kubevirtprovision.Config {
	return kubevirtprovision.Config{Client: h.client, Namespace: h.server.namespace}
}

// Spec returns one that works. It has the image "image-1" by its display name, the network "vlan1"
// and the key pair "admin".
func (h *Harvester) Spec() kubevirtprovision.Spec {
	return kubevirtprovision.Spec{
		CPUs: 2, Memory: resource.MustParse("4Gi"),
		Disks:    []kubevirtprovision.Disk{{Image: "linux_1.0.qcow2", Size: resource.MustParse("40Gi")}},
		Networks: []string{"vlan1"}, KeyPairs: []string{"admin"},
	}
}

// SetTrouble gives the VM of that name, which need not exist yet, a trouble from the next Settle on.
func (h *Harvester) SetTrouble(name string, trouble Trouble) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.troubles[name] = trouble
}

// Start settles again and again until the Server is closed. A round that fails is left to the next,
// after a call of report, if that is not nil.
func (h *Harvester) Start(report func(error)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := h.settle(ctx); err != nil && ctx.Err() == nil && report != nil {
				report(err)
			}
			select {
			case <-ctx.Done():
			case <-time.After(100 * time.Millisecond):
			}
		}
	})
	h.server.onClose(func() error {
		cancel()
		running.Wait()
		return nil
	})
}

// Objects lists the VMs, VMIs, PVCs and Secrets that are named name, or name and a hyphen and more,
// each as "Kind name". With an empty name it lists them all.
func (h *Harvester) Objects(name string) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var found []string
	core := corev1.SchemeGroupVersion
	for _, r := range []schema.GroupVersionResource{vmResource, vmiResource, core.WithResource("persistentvolumeclaims"), core.WithResource("secrets")} {
		list, err := h.server.objects(r).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			if name == "" || strings.HasPrefix(item.GetName()+"-", name+"-") {
				found = append(found, item.GetKind()+" "+item.GetName())
			}
		}
	}
	slices.Sort(found)
	return found, nil
}
