# As on Harvester, there is no status subresource.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: loadbalancers.loadbalancer.harvesterhci.io}
spec:
  group: loadbalancer.harvesterhci.io
  scope: Namespaced
  names: {kind: LoadBalancer, plural: loadbalancers}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
