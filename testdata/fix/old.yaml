apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: buses.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: buses, kind: Bus}
  versions:
  - name: v1beta1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              operator: {type: string}
              seats: {type: string}
              depots: {type: string}
              engine: {type: object, properties: {type: {type: string}}}
              stops: {type: array, items: {type: object, properties: {name: {type: string}, waitMinutes: {type: integer}}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: trams.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: trams, kind: Tram}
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
              line: {type: integer}
