# The least of Harvester's IPPool that tests need. As there, status is not a subresource.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ippools.loadbalancer.harvesterhci.io
spec:
  group: loadbalancer.harvesterhci.io
  scope: Cluster
  names: {kind: IPPool, plural: ippools}
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [ranges]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                ranges:
                  type: array
                  items: {type: object, required: [subnet], x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              required: [total, available, lastAllocated]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                total: {type: integer, format: int64}
                available: {type: integer, format: int64}
                lastAllocated: {type: string}
                allocated: {type: object, additionalProperties: {type: string}}
                allocatedHistory: {type: object, additionalProperties: {type: string}}
