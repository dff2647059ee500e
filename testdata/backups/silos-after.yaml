# The cluster of etcd.db after an upgrade that pruned spec.auger. Only east is left, and it has been written since.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: silos.silos.example.com}
spec:
  group: silos.example.com
  scope: Namespaced
  names: {plural: silos, kind: Silo}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              grain: {type: string}
              augerMetres: {type: integer}
---
apiVersion: silos.example.com/v1
kind: Silo
metadata: {name: east, namespace: default, uid: uid-east, resourceVersion: "90"}
spec: {grain: rye}
