// Command clusterapi runs Cluster API's Cluster, Machine and kubeadm bootstrap controllers in one
// process, without their webhooks, for the machine controller's tests.
package main

import (
	"errors"
	"flag"
	"log"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/api/core/v1beta2/index"
	kubeadm "sigs.k8s.io/cluster-api/bootstrap/kubeadm/controllers"
	"sigs.k8s.io/cluster-api/controllers"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func main() {
	namespace := flag.String("namespace", "", "the only namespace to watch")
	klog.InitFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(*namespace); err != nil {
		log.Fatal(err)
	}
}

func run(namespace string) error {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, clusterv1.AddToScheme, bootstrapv1.AddToScheme)
	config, err := ctrl.GetConfig()
	if err := errors.Join(err, kinds.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"},
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
	})
	if err != nil {
		return err
	}
	direct, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	ctx, options := ctrl.SetupSignalHandler(), controller.Options{CacheSyncTimeout: 5 * time.Minute}
	workloads, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient: direct,
		Cache:        clustercache.CacheOptions{Indexes: []clustercache.CacheOptionsIndex{clustercache.NodeProviderIDIndex}},
		Client: clustercache.ClientOptions{UserAgent: "cluster-api", Cache: clustercache.ClientCacheOptions{
			DisableFor: []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}, &corev1.Pod{}, &appsv1.DaemonSet{}, &corev1.PersistentVolume{}, &storagev1.VolumeAttachment{}},
		}},
	}, options)
	if err != nil {
		return err
	}
	cached := mgr.GetClient()
	clusters := controllers.ClusterReconciler{Client: cached, APIReader: direct, ClusterCache: workloads, RemoteConnectionGracePeriod: time.Minute}
	machines := controllers.MachineReconciler{Client: cached, APIReader: direct, ClusterCache: workloads, RemoteConditionsGracePeriod: 5 * time.Minute}
	configs := kubeadm.KubeadmConfigReconciler{Client: cached, SecretCachingClient: direct, ClusterCache: workloads, TokenTTL: kubeadm.DefaultTokenTTL}
	if err := errors.Join(index.AddDefaultIndexes(ctx, mgr), clusters.SetupWithManager(ctx, mgr, options),
		machines.SetupWithManager(ctx, mgr, options), configs.SetupWithManager(ctx, mgr, options)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
