apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.pools.example.com
spec:
  group: pools.example.com
  scope: Namespaced
  names: {plural: pools, kind: Pool}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Zone, type: string, jsonPath: .spec.zone}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              asn: {type: integer, format: int32, maximum: 4294967295}
