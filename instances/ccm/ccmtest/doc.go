// Package ccmtest runs a cloud provider under Kubernetes' own, unmodified node and lifecycle controllers.
//
// A [Cluster] plays the kubelets: it registers Nodes and sets their readiness. [NewCluster] makes one
// on a fake client, which needs nothing but Go; for a real API server, set its Client instead.
// [Cluster.Start] then runs the controllers, and [Cluster.Await] waits for what they should do.
package ccmtest
