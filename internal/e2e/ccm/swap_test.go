package ccm_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/providerkit/providerkit/instances/kubevirt/kubevirttest"
	"github.com/providerkit/providerkit/instances/vsphere/vspheretest"
)

// addService makes the LoadBalancer Service default/web.
func (r *run) addService(finalizers ...string) {
	services := r.Client.CoreV1().Services("default")
	_, err := services.Create(r.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Finalizers: finalizers},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	must(r.T, err)
	r.Cleanup(func() {
		// It may be gone already.
		_, _ = services.Patch(context.Background(), "web", types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		_ = services.Delete(context.Background(), "web", metav1.DeleteOptions{})
	})
}

// wantLoadBalancers follows one Service from its creation to its deletion, and plays the host's part.
func (r *run) wantLoadBalancers(scheme string, host *kubevirttest.Server, clusterName string) {
	const ip = "198.51.100.7"
	resource, label := corev1.SchemeGroupVersion.WithResource("services"), "cluster.x-k8s.io/cluster-name"
	status, subresource := `{"status":{"loadBalancer":{"ingress":[{"ip":"`+ip+`"}]}}}`, []string{"status"}
	if scheme == "harvester" {
		resource, label = schema.GroupVersionResource{Group: "loadbalancer.harvesterhci.io", Version: "v1beta1", Resource: "loadbalancers"}, "cloudprovider.harvesterhci.io/cluster"
		status, subresource = `{"status":{"allocatedAddress":{"ip":"`+ip+`"}}}`, nil
	}
	objects, services := dynamic.NewForConfigOrDie(r.host.Config).Resource(resource).Namespace(host.Namespace()), r.Client.CoreV1().Services("default")
	made := func() []unstructured.Unstructured {
		list, err := objects.List(r.Context(), metav1.ListOptions{LabelSelector: label + "=" + clusterName})
		must(r.T, err)
		return list.Items
	}

	r.addService()
	r.eventually("the host's object", func() bool { return len(made()) == 1 })
	_, err := objects.Patch(r.Context(), made()[0].GetName(), types.MergePatchType, []byte(status), metav1.PatchOptions{}, subresource...)
	must(r.T, err)
	r.eventually("the Service's address", func() bool {
		web, err := services.Get(r.Context(), "web", metav1.GetOptions{})
		must(r.T, err)
		ingress := web.Status.LoadBalancer.Ingress
		return web.Annotations["kube-vip.io/loadbalancerIPs"] == ip || len(ingress) == 1 && ingress[0].IP == ip
	})
	must(r.T, services.Delete(r.Context(), "web", metav1.DeleteOptions{}))
	r.eventually("the Service's deletion", func() bool {
		_, err := services.Get(r.Context(), "web", metav1.GetOptions{})
		return apierrors.IsNotFound(err) && len(made()) == 0
	})
}

func testLoadBalancersAlone(r *run) {
	host, config := r.hostByChart("kubevirt")
	r.write(config, r.read(config)+"instancesV2: {enabled: false}\n")
	r.register(host, "node")
	r.install("provider=kubevirt", "useServiceAccountCredentials=true")
	r.start("--cloud-config="+config, "--controllers=*,-kubevirt_eps_controller")
	r.wantLoadBalancers("kubevirt", host, "kubernetes")
	if id := r.await("node", func(*corev1.Node) bool { return true }).Spec.ProviderID; id != "" {
		r.Errorf("the Node was given %s", id)
	}
	r.stop()
}

func testNoJobIsDropped(r *run) {
	vcenter, err := vspheretest.NewServer(vspheretest.Options{})
	config := r.serve(vcenter, err)
	args, plain := []string{"--cloud-config=" + config}, r.read(config)
	r.install("provider=vsphere")

	r.write(config, plain+"loadBalancer: {size: SMALL}\nroute: {routerPath: /t1}\n")
	r.refused(args, "NSX-T load balancers", "--controllers=*,-service-lb-controller", "NSX-T routes", "--configure-cloud-routes=false")
	r.write(config, plain)
	r.addService("service.kubernetes.io/load-balancer-cleanup")
	r.refused(args, "Service default/web")
	_, harvester := r.hostByChart("harvester", "loadBalancers=false")
	r.refused([]string{"--cloud-provider=harvester", "--cloud-config=" + harvester}, "Service default/web", "cannot list resource \"loadbalancers\"")

	r.write(config, plain+"loadBalancer: {size: SMALL}\nroute: {routerPath: /t1}\nnode: {}\n")
	r.install("provider=vsphere", "loadBalancers=false", "extraArgs={--configure-cloud-routes=false}")
	cmd := r.command(args...)
	cmd.Env = append(cmd.Env, "SKIP_NODE_DELETION=false")
	r.launch(cmd)
	r.wantInitialized(r.register(vcenter, "node"))
	for _, warning := range []string{"did you mean nodes?", "any value counts, even false"} {
		if n := strings.Count(r.output(), warning); n != 1 {
			r.Errorf("%q is logged %d times", warning, n)
		}
	}
	r.stop()
}

func testEditedConfig(r *run) {
	vcenter, err := vspheretest.NewServer(vspheretest.Options{})
	r.serve(vcenter, err)
	mount := r.TempDir()
	// As the kubelet updates a mounted Secret.
	rotate := func(password string) {
		vcenter.SetPasswords(password, password)
		dir := r.TempDir()
		_, err := vcenter.WriteConfig(dir)
		must(r.T, err)
		must(r.T, os.Symlink(dir, filepath.Join(mount, "..new")))
		must(r.T, os.Rename(filepath.Join(mount, "..new"), filepath.Join(mount, "..data")))
	}
	config := filepath.Join(mount, "cloud.conf")
	must(r.T, os.Symlink("..data/vsphere.conf", config))
	rotate("first")
	r.install("provider=vsphere")
	r.start("--cloud-config="+config, "--leader-elect=false")
	r.wantInitialized(r.register(vcenter, "before"))

	rotate("second")
	select {
	case <-r.exited:
	case <-time.After(patience):
		r.Fatal("it runs on with the old password")
	}
	r.stop()
	r.start("--cloud-config="+config, "--leader-elect=false")
	r.wantInitialized(r.register(vcenter, "after"))
	r.stop()
}
