---
# Source: kilns/templates/kiln.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kilns.kilns.example.com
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
              glaze:
                type: string

---
# Source: kilns/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: kiln-settings
data:
  release: '2'
