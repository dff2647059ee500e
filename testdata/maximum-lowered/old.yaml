apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: lifts.towers.example.com}
spec:
  group: towers.example.com
  scope: Namespaced
  names: {kind: Lift, plural: lifts}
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
              floors: {type: integer}
              load: {type: integer, maximum: 2000}
status: {storedVersions: [v1]}
