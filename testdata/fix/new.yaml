apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: buses.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: buses, kind: Bus}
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
              owner: {type: object, properties: {name: {type: string}}}
              seats: {type: integer}
              depots: {type: array, items: {type: string}}
              doors: {type: integer}
              engine: {type: object, properties: {type: {type: string}}}
              stops: {type: array, items: {type: object, properties: {name: {type: string}, waitSeconds: {type: integer}}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: trams.example.org}
spec:
  group: example.org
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
