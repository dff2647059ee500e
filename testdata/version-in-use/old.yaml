apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.pools.example.com
spec:
  group: pools.example.com
  scope: Namespaced
  names: {plural: pools, kind: Pool}
  versions:
  - name: v1beta1
    served: true
    storage: false
    additionalPrinterColumns:
    - {name: Zone, type: string, jsonPath: .spec.zone}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              zone: {type: string}
              asn: {type: integer}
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
              zone: {type: string}
              asn: {type: integer}
status:
  storedVersions: [v1]
