// The versions that we ship and test on. The workspace beside this file lifts every module to them.
// There is no code here, so do not tidy it. Kubernetes is the newest that controller-runtime supports.
module github.com/providerkit/providerkit/hack/current

go 1.26.0

require (
	github.com/IBM-Cloud/power-go-client v1.17.0
	github.com/IBM/go-sdk-core/v5 v5.25.5
	github.com/IBM/platform-services-go-sdk v0.103.4
	github.com/hashicorp/go-retryablehttp v0.7.8
	github.com/vmware/govmomi v0.56.2
	go.etcd.io/etcd/client/v3 v3.7.5
	go.uber.org/mock v0.6.0
	go.yaml.in/yaml/v3 v3.0.5
	golang.org/x/net v0.65.0
	google.golang.org/grpc v1.86.0
	k8s.io/api v0.37.4
	k8s.io/apiextensions-apiserver v0.37.4
	k8s.io/apimachinery v0.37.4
	k8s.io/client-go v0.37.4
	k8s.io/cloud-provider v0.37.4
	kubevirt.io/api v1.6.0
	sigs.k8s.io/controller-runtime v0.25.3
)
