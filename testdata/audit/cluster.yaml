# A dump of a cluster on which a plain apply removed spec.glaze and moved the storage version.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: kilns.example.com, uid: 0b6f6a3e, generation: 2, resourceVersion: "200"}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: kilns, kind: Kiln}
  versions:
  - name: v1alpha1
    served: true
    storage: false
    schema: &schema
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              heat: {type: integer}
  - name: v1
    served: true
    storage: true
    schema: *schema
status: {storedVersions: [v1alpha1, v1]}
---
apiVersion: example.com/v1
kind: Kiln
metadata:
  name: east
  namespace: default
  uid: 7c1d92f4
  resourceVersion: "100"
  managedFields:
  - manager: nightly-script
    operation: Apply
    apiVersion: example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1: {"f:spec": {"f:heat": {}, "f:glaze": {}}}
spec: {heat: 900}
