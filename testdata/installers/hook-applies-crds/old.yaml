apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kilns.kilns.example.com
  managedFields:
  - {manager: helm, operation: Update, apiVersion: apiextensions.k8s.io/v1}
spec:
  group: kilns.example.com
  scope: Namespaced
  names:
    kind: Kiln
    listKind: KilnList
    plural: kilns
    singular: kiln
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
              heat:
                type: integer
status:
  acceptedNames:
    kind: Kiln
    listKind: KilnList
    plural: kilns
    singular: kiln
  storedVersions:
  - v1
