apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kilns.old.example.com}
spec:
  group: old.example.com
  scope: Cluster
  names: {kind: Kiln, plural: kilns}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {degrees: {type: integer}}}}}}
status: {storedVersions: [v1]}
---
{apiVersion: old.example.com/v1, kind: Kiln, metadata: {name: north, uid: north}, spec: {degrees: 900}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: beside
  namespace: kilns
  ownerReferences: [{apiVersion: old.example.com/v1, kind: Kiln, name: north, uid: north}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: elsewhere
  namespace: default
  ownerReferences: [{apiVersion: old.example.com/v1, kind: Kiln, name: north, uid: north}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fire
  ownerReferences: [{apiVersion: old.example.com/v1, kind: Kiln, name: north, uid: north}]
