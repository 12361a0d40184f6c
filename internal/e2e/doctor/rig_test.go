package doctor_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/providerkit/providerkit/internal/testenv"
	"github.com/providerkit/providerkit/internal/testenv/apiserver"
)

// canary is planted wherever a secret can be.
const canary = "s3cr3t-canary"

// A stage is two API servers with rbac.yaml applied, and a kubeconfig with these contexts:
// hub, the current one, has every CRD; plain has none; nobody is hub with no rights.
type stage struct {
	hub, plain *apiserver.Server
	binary     string
	kubeconfig string
	secrets    []string
	refused    []string // each subcommand and path that has been forbidden
}

func TestOnRealAPIServers(t *testing.T) {
	s := newStage(t)
	for _, tests := range []map[string]func(*rig){nodeTests, controllerTests, swapTests, platformTests, poolTests, claimTests, vmTests, rancherTests, etcdTests, guardTests, kubeconfigTests} {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) { test(&rig{T: t, stage: s, server: s.hub}) })
		}
	}
}

func newStage(t *testing.T) *stage {
	s := &stage{binary: testenv.Build(t, "examples/doctor"), hub: apiserver.Start(t), plain: apiserver.Start(t), kubeconfig: filepath.Join(t.TempDir(), "kube config")}
	s.secrets = []string{canary, base64.StdEncoding.EncodeToString([]byte(canary))}
	manifest, err := os.ReadFile(filepath.Join(testenv.Root(), "examples/doctor/rbac.yaml"))
	must(t, err)
	config := clientcmdapi.NewConfig()
	config.CurrentContext = "hub"
	for name, server := range map[string]*apiserver.Server{"hub": s.hub, "plain": s.plain, "nobody": s.hub} {
		r, account := &rig{T: t, stage: s, server: server}, "doctor"
		if name == "nobody" {
			account = name
			r.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody, namespace: kube-system}}`)
		} else {
			r.apply(string(manifest))
			r.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: cattle-system}}`)
		}
		token, err := server.Client.CoreV1().ServiceAccounts("kube-system").CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		must(t, err)
		s.secrets = append(s.secrets, token.Status.Token)
		config.Clusters[name] = &clientcmdapi.Cluster{Server: server.Config.Host, CertificateAuthorityData: server.Config.CAData}
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	must(t, clientcmd.WriteToFile(*config, s.kubeconfig))

	r := &rig{T: t, stage: s, server: s.hub}
	for _, crd := range [][4]string{
		{"cluster.x-k8s.io", "v1beta1", "Machine", "Namespaced"},
		{"cluster.x-k8s.io", "v1beta2", "Cluster", "Namespaced"},
		{"infrastructure.cluster.x-k8s.io", "v1alpha1", "HarvesterCluster", "Namespaced"},
		{"infrastructure.cluster.x-k8s.io", "v1alpha1", "HarvesterMachine", "Namespaced"},
		{"loadbalancer.harvesterhci.io", "v1beta1", "IPPool", "Cluster"},
		{"loadbalancer.harvesterhci.io", "v1beta1", "LoadBalancer", "Namespaced"},
		{ipamGroup, "v1beta2", "IPAddressClaim", "Namespaced"},
		{ipamGroup, "v1beta2", "IPAddress", "Namespaced"},
		{ipamGroup, "v1beta2", "InClusterIPPool", "Namespaced"},
		{ipamGroup, "v1beta2", "GlobalInClusterIPPool", "Cluster"},
		{"harvesterhci.io", "v1beta1", "VirtualMachineImage", "Namespaced"},
		{"management.cattle.io", "v3", "Setting", "Cluster"},
		{"k8s.cni.cncf.io", "v1", "NetworkAttachmentDefinition", "Namespaced"},
	} {
		resource := resourceOf(schema.GroupVersionKind{Group: crd[0], Version: crd[1], Kind: crd[2]})
		r.apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[5]s.%[1]s},
  spec: {group: %[1]s, scope: %[4]s, names: {kind: %[3]s, plural: %[5]s}, versions: [{name: %[2]s, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, crd[0], crd[1], crd[2], crd[3], resource.Resource))
		r.eventually(func() error {
			_, err := r.dynamic().Resource(resource).List(t.Context(), metav1.ListOptions{})
			return err
		})
	}
	return s
}

func resourceOf(kind schema.GroupVersionKind) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	if kind.Kind == "NetworkAttachmentDefinition" {
		resource.Resource = "network-attachment-definitions"
	}
	return resource
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig plants objects on one server until its test ends.
type rig struct {
	*testing.T
	*stage
	server  *apiserver.Server
	environ []string
}

func (r *rig) onPlain() *rig { return &rig{T: r.T, stage: r.stage, server: r.plain} }

func (r *rig) dynamic() dynamic.Interface { return dynamic.NewForConfigOrDie(r.server.Config) }

func (r *rig) eventually(try func() error) {
	r.Helper()
	var last error
	if wait.PollUntilContextTimeout(r.Context(), 50*time.Millisecond, 3*time.Minute, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	}) != nil {
		r.Fatal(last)
	}
}

// apply creates or replaces objects, status and all.
func (r *rig) apply(manifest string) {
	r.Helper()
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		var o unstructured.Unstructured
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return
		}
		must(r, err)
		client := r.dynamic().Resource(resourceOf(o.GroupVersionKind())).Namespace(o.GetNamespace())
		made, err := client.Create(r.Context(), &o, metav1.CreateOptions{FieldValidation: "Strict"})
		if apierrors.IsAlreadyExists(err) {
			made, err = client.Get(r.Context(), o.GetName(), metav1.GetOptions{})
			must(r, err)
			o.SetResourceVersion(made.GetResourceVersion())
			made, err = client.Update(r.Context(), &o, metav1.UpdateOptions{})
		} else if o.GetKind() != "Namespace" {
			r.Cleanup(func() { must(r, client.Delete(context.Background(), o.GetName(), *metav1.NewDeleteOptions(0))) })
		}
		must(r, err)
		if status, ok := o.Object["status"]; ok && (o.GetKind() == "Deployment" || o.GetKind() == "Pod") {
			made.Object["status"] = status
			_, err = client.UpdateStatus(r.Context(), made, metav1.UpdateOptions{})
			must(r, err)
		}
	}
}

// A result is one run, in JSON.
type result struct {
	report
	code int
	json string
}

func (r *rig) raw(args ...string) (code int, output string) {
	r.Helper()
	var out bytes.Buffer
	cmd := exec.CommandContext(r.Context(), r.binary, with([]string{"--kubeconfig", r.kubeconfig, "--request-timeout=2m"}, args...)...)
	// Nothing of the tester's environment, and so no endpoint named there.
	cmd.Env, cmd.Stdout, cmd.Stderr = with(r.environ, "HOME="+r.TempDir()), &out, &out
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		must(r, err)
	}
	code = cmd.ProcessState.ExitCode()
	for _, secret := range r.secrets {
		if strings.Contains(out.String(), secret) {
			r.Errorf("doctor %q printed a secret:\n%s", args, &out)
		}
	}
	return code, out.String()
}

func (r *rig) doctor(args ...string) (got result) {
	r.Helper()
	got.code, got.json = r.raw(append(slices.Clone(args), "-o", "json")...)
	if err := json.Unmarshal([]byte(got.json), &got.report); err != nil {
		r.Fatalf("%v\n%s", err, got.json)
	}
	for _, f := range got.Findings {
		if f.Object == "" || f.Reason == "" || f.Cause == "" || f.Fix == "" {
			r.Errorf("a finding lacks a part: %+v", f)
		}
	}
	return got
}

func (got result) reasons() (all []string) {
	for _, f := range got.Findings {
		all = append(all, f.Object+": "+f.Reason)
	}
	return slices.Sorted(slices.Values(all))
}

// want runs doctor, which must check everything and give exactly these findings, as "object: reason".
func (r *rig) want(args []string, findings ...string) result {
	r.Helper()
	got := r.doctor(args...)
	if diff := cmp.Diff(slices.Sorted(slices.Values(findings)), got.reasons()); diff != "" || got.code != min(len(findings), exitFindings) {
		r.Errorf("doctor %q exited with %d; findings (-want +got):\n%s\n%s", args, got.code, diff, got.json)
	}
	return got
}

// wantUnchecked runs doctor, which must find nothing, and say why it could not look.
func (r *rig) wantUnchecked(args []string, cause string) {
	r.Helper()
	got := r.doctor(args...)
	said := slices.ContainsFunc(got.NotChecked, func(n notChecked) bool { return strings.Contains(n.Cause, cause) })
	if got.code != exitNotChecked || !said || len(got.Findings) > 0 || !strings.Contains(got.json, `"healthy": false`) {
		r.Errorf("doctor %q exited with %d; want no finding, and a check not made for %q:\n%s", args, got.code, cause, got.json)
	}
}

func (r *rig) wantText(got result, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(got.json, part) {
			r.Errorf("the report lacks %q:\n%s", part, got.json)
		}
	}
}

// split returns the words that a shell makes of a command.
func split(t testing.TB, command string) []string {
	t.Helper()
	out, err := exec.Command("sh", "-c", `printf '%s\0' `+command).Output()
	must(t, err)
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
}

// paste does what the "kubectl patch" of each finding with that reason would.
func (r *rig) paste(got result, reason string, resource schema.GroupVersionResource) {
	r.Helper()
	for _, f := range got.Findings {
		if f.Reason != reason {
			continue
		}
		words := split(r, f.Command)
		if words[0] != "kubectl" || words[1] != "--kubeconfig="+r.kubeconfig {
			r.Fatalf("%s does not reach the cluster that was examined", f.Command)
		}
		kind, namespace := types.StrategicMergePatchType, ""
		if slices.Contains(words, "--type=json") {
			kind = types.JSONPatchType
		}
		if i := slices.Index(words, "-n"); i >= 0 {
			namespace = words[i+1]
		}
		_, err := r.dynamic().Resource(resource).Namespace(namespace).Patch(r.Context(), words[slices.Index(words, "patch")+2], kind, []byte(words[len(words)-1]), metav1.PatchOptions{})
		must(r, err)
	}
}

func with(args []string, more ...string) []string { return slices.Concat(args, more) }
